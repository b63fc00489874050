"""Making the runs behind the talk's tables. Rows that need the same run share it, and so do processes."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout

from prompttrans.data.t5.tasks import Task, find_tasks, told_apart
from prompttrans.data.t5.text import TextCorpus
from prompttrans.errors import InputError
from prompttrans.experiments.results import Record, Results
from prompttrans.experiments.talk.report import write_talk_report
from prompttrans.experiments.talk.variants import AblateRecipe, Member, Variant, members_of
from prompttrans.t5.checkpoint import Checkpoint, save_t5
from prompttrans.t5.sizes import count_parameters, new_model
from prompttrans.t5.text_model import stored_decoding
from prompttrans.t5.tokenizer import Tokenizer
from prompttrans.t5.vocabulary import copy_vocabulary
from prompttrans.training.t5.finetune import finetune
from prompttrans.training.t5.history import History
from prompttrans.training.t5.pretrain import find_vocabulary, pretrain
from prompttrans.training.t5.scoring import score_tasks
from prompttrans.training.t5.settings import VocabularySettings
from prompttrans.training.t5.stage import OnStep, digest

logger = logging.getLogger(__name__)

Watch = Callable[[str], AbstractContextManager[OnStep | None]]


@dataclass(frozen=True)
class Cell:
    """One seed of one column of one row."""

    table: str
    row: Variant
    seed: int
    column: str
    members: list[Member]

    @property
    def name(self) -> str:
        return f"seed-{self.seed}-{digest(self.column, [member.whole() for member in self.members])}"


class Ablation:
    def __init__(
        self,
        recipe: AblateRecipe,
        text: Path,
        data: Path | None,
        output: Path,
        device: str = "auto",
        watch: Watch = lambda _: nullcontext(),
    ):
        """`watch` gets each run's description, and gives what to call after each of its steps."""
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            raise InputError(
                "Start `t5 ablate` once for each device, with no launcher. The copies share the runs."
            )
        self.recipe, self.data, self.device, self.watch = recipe, data, device, watch
        self.corpora = {None: TextCorpus(text)} | {
            name: TextCorpus(path) for name, path in recipe.corpora.items()
        }
        self.benchmarks = _find_benchmarks(recipe, data)
        self.results, self.cache = Results(output), output / "cache"
        self.vocabulary = find_vocabulary(recipe.pretrain.vocabulary, self.corpora[None], self.cache)
        self.tokenizer = Tokenizer(self.vocabulary)
        self.fingerprints = {task.name: task.fingerprint() for task in chain(*self.benchmarks.values())}
        self.cells = list(self._cells())
        for cell in self.cells:
            cell.members[0].pretrain.check_objective(len(self.tokenizer.sentinels))

    def _cells(self) -> Iterator[Cell]:
        """Seed by seed, so that an unfinished study has whole tables."""
        settings = {column: [task.settings for task in tasks] for column, tasks in self.benchmarks.items()}
        for seed in range(self.recipe.seeds):
            for name, table in self.recipe.chosen().items():
                for row in table.rows:
                    if row.corpus in self.corpora:
                        for column in settings:
                            yield Cell(
                                name, row, seed, column, members_of(self.recipe, row, seed, column, settings)
                            )
                    elif seed == 0:
                        logger.warning("%s is left out: the recipe has no corpora.%s.", row.name, row.corpus)

    def run(self) -> None:
        """First all that no other process is at work on. Then wait for the rest, or take it over."""
        for timeout in (0, -1):
            for cell in self.cells:
                with suppress(Timeout), self._lock(f"cell-{digest(cell.members[0].start())}", timeout):
                    self.results.once(cell.name, self._inputs(cell), partial(self._score, cell))

    def report(self) -> Path:
        """Write `results.json` and the report from the runs that have finished."""
        records = [
            {"table": cell.table, "row": cell.row.name, "seed": cell.seed, "benchmark": cell.column} | found
            for cell in self.cells
            if (found := self.results.find(cell.name, self._inputs(cell)))
        ]
        self.results.write(records)
        return write_talk_report(self.results.folder, self.recipe, self.benchmarks, records)

    def _inputs(self, cell: Cell) -> Record:
        """What a score depends on, beside the settings that its name stands for."""
        own = {f"rows of {task.name}": self.fingerprints[task.name] for task in self.benchmarks[cell.column]}
        return self._pretraining_data(cell.members[0]) | own | {"test_rows": self.recipe.test_rows}

    def _pretraining_data(self, member: Member) -> Record:
        mixed = {f"rows of {task.name}": self.fingerprints[task.name] for task in member.pretrain.tasks}
        return {
            "text": self.corpora[member.corpus].fingerprint,
            "vocabulary": self.tokenizer.fingerprint,
        } | mixed

    def _lock(self, name: str, timeout: int = -1) -> FileLock:
        return FileLock(self.cache / f"{name}.lock", timeout)

    def _score(self, cell: Cell) -> Record:
        runs = [
            self._train(member, f"{cell.row.name}, seed {cell.seed}", cell.column) for member in cell.members
        ]
        tasks, decoding = self.benchmarks[cell.column], stored_decoding(runs[0])
        scores = list(score_tasks(runs, tasks, decoding, rows=self.recipe.test_rows, device=self.device))
        mean = sum(own.score for own in scores) / len(scores)
        logger.info("%s, seed %d: %s %.1f", cell.row.name, cell.seed, cell.column, mean)
        return {
            "score": mean,
            "tasks": {own.task.name: own.metrics for own in scores},
            "parameters": len(runs) * count_parameters(Checkpoint(runs[0], single_stack=True).config),
            "runs": [run.name for run in runs],
        }

    def _train(self, member: Member, label: str, column: str) -> Path:
        corpus, name = self.corpora[member.corpus], digest(member.start(), self._pretraining_data(member))
        start = self.results.folder / "runs" / f"pretrain-{name}"
        # Every row reads with the one vocabulary, whatever its text.
        stage = member.pretrain.model_copy(
            update={"vocabulary": VocabularySettings(source=str(self.vocabulary))}
        )
        with self._lock(start.name), self.watch(f"{label}: pre-training") as on_step:
            if member.trained and stage.loop.steps not in History.read(start).validation:
                data = self.data if stage.tasks else None
                pretrain(
                    stage, corpus.path, start, data, cache=self.cache, device=self.device, on_step=on_step
                )
            elif not (start / "config.json").exists():
                start.mkdir(parents=True, exist_ok=True)
                copy_vocabulary(self.vocabulary, start)
                save_t5(new_model(stage.model.config(self.tokenizer.size), stage.loop.seed), start)
        if member.finetune is None:
            return start
        run = start.with_name(f"finetune-{digest(member.whole(), start.name)}")
        with self._lock(run.name), self.watch(f"{label}: fine-tuning on {column}") as on_step:
            finetune(member.finetune, start, self.data, run, self.device, on_step)
        return run


def _find_benchmarks(recipe: AblateRecipe, data: Path | None) -> dict[str, list[Task]]:
    if data and data.is_file():
        raise InputError(
            f"{data} is one file, so each model would be scored on its training rows. "
            "Give a folder with train, dev and test files."
        )
    columns = {column: find_tasks(wanted, data) for column, wanted in recipe.benchmarks.items()} or {
        task.name: [task] for task in find_tasks([], data)[: recipe.finetune.max_tasks]
    }
    # A task has one prefix in every run, so that multi-task training and fine-tuning agree.
    distinct: dict[str, Task] = {}
    for task in chain(*columns.values()):
        if distinct.setdefault(task.name, task).settings != task.settings:
            raise InputError(
                f"{task.name} has different settings in two benchmarks. Give it the same in both."
            )
        for split in ("train", "test"):
            if next(task.read(split), None) is None:
                raise InputError(f"{task.name} has no {split} rows. Add them, or leave the task out.")
    named = {task.name: task for task in told_apart(list(distinct.values()))}
    return {column: [named[task.name] for task in tasks] for column, tasks in columns.items()}
