"""An untouched model reads the examples: a T5 through our own code, any other through `transformers`."""

import json

from pydantic import PositiveInt

from prompttrans.errors import InputError
from prompttrans.experiments.paper.backbone import Backbone
from prompttrans.experiments.paper.method import Method, Solver
from prompttrans.experiments.paper.workbench import Workbench
from prompttrans.hub import locate
from prompttrans.t5.checkpoint import Checkpoint


class OffTheShelf(Method, frozen=True):
    text_tokens: PositiveInt = 1024
    transformers: bool = False  # for a T5 too, as when it has no safetensors
    spread: bool = False  # one copy over all devices, through `transformers`

    @property
    def needs_all_devices(self) -> bool:
        return self.spread

    def prepare(self, bench: Workbench) -> Solver:
        if self.transformers or self.spread or not self._is_t5():
            from prompttrans.experiments.paper.hub_model import HubModel

            other = HubModel(self.backbone, bench.recipe.lengths, bench.precision, self.spread)
            return Solver(
                lambda q: other.answer(q.support, q.queries, self.text_tokens), other.model.num_parameters()
            )
        checkpoint = Checkpoint(self.backbone)
        model = Backbone(checkpoint, checkpoint.load(bench.precision), bench.recipe.lengths)
        return Solver(
            lambda q: model.answer(model.text_context(q.support, self.text_tokens), q.queries),
            model.parameters,
        )

    def _is_t5(self) -> bool:
        folder = locate(self.backbone, ["config.json"], lambda folder: (folder / "config.json").exists())
        try:
            return json.loads((folder / "config.json").read_bytes()).get("model_type") == "t5"
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.backbone} has no readable config.json. Name a model's folder."
            ) from error
