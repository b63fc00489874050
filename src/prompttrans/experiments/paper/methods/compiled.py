"""This project's method, which the paper lacks: a compiled context, label words and a closed-form readout."""

from typing import Any

from pydantic import PositiveInt, computed_field

from prompttrans.data.corpus import read_corpus
from prompttrans.data.episodes import EpisodeSampler
from prompttrans.experiments.paper.method import Method, Question, Solver
from prompttrans.experiments.paper.workbench import Workbench
from prompttrans.fewshot.labels import merge_spellings
from prompttrans.fewshot.model import PromptTrans
from prompttrans.t5.sizes import count_parameters
from prompttrans.training.metatrain import MetatrainRecipe, metatrain
from prompttrans.training.recipe import read_recipe


class Compiled(Method, frozen=True):
    meta_trained = True

    recipe: str = "base"  # of `metatrain`. Its backbone and exclusions give way to this experiment's.
    steps: PositiveInt | None = None  # in place of that recipe's

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recipe_content(self) -> dict[str, Any]:
        """Stored with the scores, so that they are not taken for those of an edited recipe."""
        recipe = read_recipe(self.recipe, "metatrain", MetatrainRecipe)
        return recipe.model_dump(exclude={"exclude", "exclude_too"}, exclude_defaults=True)

    def prepare(self, bench: Workbench) -> Solver:
        recipe, device = self._partition_recipe(bench), bench.accelerator.device
        with bench.step_bar() as show:
            metatrain(recipe, bench.data, bench.folder, device.type, show)
        model = PromptTrans.load(bench.folder, bench.recipe.precision, str(device))

        def answer(question: Question) -> list[str]:
            labels = merge_spellings([label for _, label in question.support], None)
            if question.is_classification and len(set(labels)) == 1:  # An unbalanced draw can give that.
                return labels[:1] * len(question.queries)
            task = model.compile(
                question.support, mode="classify" if question.is_classification else "generate"
            )
            return [row.prediction for row in task.predict(question.queries)]

        tuned = sum(weight.numel() for weight in model.engine.translator.parameters())
        return Solver(answer, count_parameters(model.engine.t5.config), tuned)

    def _partition_recipe(self, bench: Workbench) -> MetatrainRecipe:
        content, tasks = self.recipe_content, [pool.task for pool in bench.tasks]
        content["translator"]["backbone"] = self.backbone
        content["loop"] |= {"steps": self.steps or content["loop"]["steps"], "seed": bench.recipe.seed}
        content["exclude"] = sorted(read_corpus(bench.data).keys() - {task.name for task in tasks})
        recipe = MetatrainRecipe.model_validate(content | {"precision": bench.recipe.precision})
        sampler = EpisodeSampler(tasks, recipe.episodes)
        mix = [kind for kind in recipe.mix if (sampler.classes if kind.mode == "classify" else sampler.pairs)]
        return recipe.model_copy(update={"mix": mix or recipe.mix})  # With no kind left, training says why.
