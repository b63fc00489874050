"""MetaICL-Finetune: meta-train the whole backbone to read the examples as text."""

from pydantic import Field, PositiveFloat, PositiveInt

from prompttrans.experiments.paper.backbone import Backbone
from prompttrans.experiments.paper.method import Method, Solver
from prompttrans.experiments.paper.workbench import Workbench
from prompttrans.t5.checkpoint import Checkpoint, save_t5


class MetaIclFinetune(Method, frozen=True):
    meta_trained = True

    text_tokens: PositiveInt = 1024
    rate: PositiveFloat = 5e-5
    # Less memory, for a third more time. The weights are the same, so a run resumes with or without it.
    checkpoint_gradients: bool = Field(default=False, exclude=True)

    def prepare(self, bench: Workbench) -> Solver:
        checkpoint = Checkpoint(self.backbone)
        self._train(bench, checkpoint)
        # Scored through the same frozen kernels as the other methods, so that their times compare.
        model = Backbone(checkpoint, Checkpoint(bench.folder).load(bench.precision), bench.recipe.lengths)
        return Solver(
            lambda q: model.answer(model.text_context(q.support, self.text_tokens), q.queries),
            model.parameters,
            model.parameters,
        )

    def _train(self, bench: Workbench, checkpoint: Checkpoint) -> None:
        model = Backbone(checkpoint, checkpoint.load().to(bench.accelerator.device), bench.recipe.lengths)
        if self.checkpoint_gradients:
            model.t5.checkpoint_gradients()
        bench.meta_train(
            model.t5,
            [(model.t5.parameters(), self.rate)],
            lambda support, query: model.loss(model.text_context(support, self.text_tokens), [query]),
        )
        if bench.accelerator.is_main_process:
            save_t5(model.t5, bench.folder)
        bench.accelerator.wait_for_everyone()
