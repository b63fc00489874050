"""MetaICL-PT: meta-train one soft prompt, which stands before the examples' text."""

from collections.abc import Sequence

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from prompttrans.data.episodes import Pair
from prompttrans.experiments.paper.backbone import Backbone
from prompttrans.experiments.paper.method import Method, Solver
from prompttrans.experiments.paper.workbench import Workbench
from prompttrans.t5.checkpoint import Checkpoint


class MetaIclPromptTuning(Method, frozen=True):
    meta_trained = True

    global_prompt: PositiveInt = 200
    text_tokens: PositiveInt = 1024
    prompt_rate: PositiveFloat = 1e-5

    def prepare(self, bench: Workbench) -> Solver:
        checkpoint = Checkpoint(self.backbone)
        model = Backbone(checkpoint, checkpoint.load(bench.precision, backward=True), bench.recipe.lengths)
        words = torch.randint(3, min(5000, model.tokenizer.size), (self.global_prompt,))  # common ones
        prompt = nn.Parameter(model.embed(words.tolist()))

        def context(support: Sequence[Pair]) -> Tensor:
            return torch.cat([prompt, model.text_context(support, self.text_tokens)])

        tuned = bench.meta_train(
            nn.ParameterList([prompt]),
            [([prompt], self.prompt_rate)],
            lambda support, query: model.loss(context(support), [query]),
        )
        return Solver(lambda q: model.answer(context(q.support), q.queries), model.parameters, tuned)
