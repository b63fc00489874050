"""PromptTrans as the paper has it: `joint` attention, free generation and no readout."""

from collections.abc import Sequence

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from prompttrans.data.episodes import Pair
from prompttrans.experiments.paper.backbone import Backbone
from prompttrans.experiments.paper.method import Method, Question, Solver
from prompttrans.experiments.paper.workbench import Rates, Workbench
from prompttrans.fewshot.layout import Demonstration, fit_budget, lay_out
from prompttrans.fewshot.settings import Layout, TranslatorSettings
from prompttrans.fewshot.translator import Translator
from prompttrans.t5.checkpoint import Checkpoint


class PaperPromptTrans(Method, frozen=True):
    meta_trained = True

    global_prompt: NonNegativeInt = 100  # length of p_g
    translated_prompt: PositiveInt = 20  # of p_d
    encoder_prompt: NonNegativeInt = 100  # of p_e
    layout: Layout = "augment"
    text_tokens: PositiveInt = 512  # for all the examples together
    prompt_rate: PositiveFloat = 1e-5
    rate: PositiveFloat = 5e-5  # of the translator's layers

    def prepare(self, bench: Workbench) -> Solver:
        checkpoint = Checkpoint(self.backbone)
        model = Backbone(checkpoint, checkpoint.load(bench.precision, backward=True), bench.recipe.lengths)
        translator = self.translator(model)
        tuned = bench.meta_train(
            translator,
            self.rates(translator),
            lambda support, query: model.loss(self.context(model, translator, support), [query]),
        )

        @torch.no_grad()
        def answer(question: Question) -> list[str]:
            return model.answer(self.context(model, translator, question.support), question.queries)

        return Solver(answer, model.parameters, tuned)

    def translator(self, model: Backbone) -> Translator:
        lengths = self.model_dump(include={"global_prompt", "translated_prompt", "encoder_prompt"})
        # Unchecked, because Table 2 has a row without p_g, which the compiled pattern cannot do without.
        settings = TranslatorSettings(backbone=self.backbone).model_copy(update=lengths)
        return Translator.untrained(settings, model.t5, model.tokenizer)

    def rates(self, translator: Translator) -> Rates:
        """The rest of a translator serves the compiled pattern and the readout, and is not used here."""
        prompts = [translator.encoder_prompt, translator.decoder.prompt, translator.joint_prompt]
        layers = [weight for name, weight in translator.decoder.named_parameters() if name != "prompt"]
        # The paper's rate is for raw embeddings, and prompts are stored in units of a typical one.
        return [(prompts, self.prompt_rate / float(translator.unit)), (layers, self.rate)]

    def context(self, model: Backbone, translator: Translator, support: Sequence[Pair]) -> Tensor:
        """p_g, then each example's translation and text as the layout has them."""
        shown = whole = model.format.demonstrations(support)
        if self.layout == "augment":  # An example whose text does not fit keeps its translation.
            shown = fit_budget(whole, self.text_tokens, 0)
            shown += [Demonstration([], [])] * (len(whole) - len(shown))
        ids = lay_out(shown, self.global_prompt, self.translated_prompt, self.layout, "joint").ids
        translated = translator(model.t5, [demo.ids for demo in whole])  # [shots, p_d, d_model]
        prompts = torch.cat([translator.joint_prompt, translated.flatten(0, 1)])
        return translator.embed(model.t5, torch.tensor(ids, device=model.t5.device), prompts)
