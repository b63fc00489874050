"""Episodes: a support set and many queries, varied so that only the examples reveal the task."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from pydantic import BaseModel, Field, PositiveInt

from prompttrans.data.corpus import CorpusTask
from prompttrans.data.derived import Pair, picking_task, restyle, rewriting_task, template_tasks
from prompttrans.data.records import record_task
from prompttrans.data.sentences import split_sentences
from prompttrans.errors import InputError

__all__ = ["Episode", "EpisodeSampler", "EpisodeSettings", "Pair"]

_RULES = {"records": 30, "picking": 25, "rewriting": 13, "templates": 17, "labels": 8, "reversed": 7}  # in %
_DERIVED_ROWS, _LEAST_DERIVED_ROWS = 48, 6


class EpisodeSettings(BaseModel, frozen=True, extra="forbid"):
    max_words: PositiveInt = 48  # Longer rows are left out: they cost more and teach no more.
    max_rows: PositiveInt | None = None  # kept of a classification task, or ten a class if that is more
    max_classes: int = Field(default=20, ge=2)
    max_support: PositiveInt = 32  # examples of a classification episode, about
    max_shots: PositiveInt = 8  # of them in one class
    shots: list[PositiveInt] = [16]  # choices for a generation episode
    opaque: float = Field(default=0.0, ge=0, le=1)  # chance of meaningless label names
    permuted: float = Field(default=0.0, ge=0, le=1)  # of the right names on the wrong classes
    uneven: float = Field(default=0.0, ge=0, le=1)  # of unequal class sizes
    merged: float = Field(default=0.0, ge=0, le=1)  # of several classes joined as one
    derived: float = Field(default=0.0, ge=0, le=1)  # of a generation task made by rule
    restyled: float = Field(default=0.0, ge=0, le=1)  # of outputs in another format


@dataclass(frozen=True)
class Episode:
    task: str
    support: list[Pair]
    queries: list[Pair]  # never in the support


class EpisodeSampler:
    """Holds no random state, so that any episode can be replayed from its seed."""

    def __init__(self, tasks: Sequence[CorpusTask], settings: EpisodeSettings, prose: Sequence[str] = ()):
        """`prose` has further sentences from which to derive tasks."""
        self.settings, self._tasks, self._prose = settings, tasks, list(prose)
        self.classes: dict[str, dict[str, list[str]]] = {}
        self.pairs: dict[str, list[Pair]] = {}
        for task in tasks:
            pairs = [pair for pair in _read_pairs(task) if len(" ".join(pair).split()) <= settings.max_words]
            if task.is_classification:
                texts: dict[str, list[str]] = {}
                for text, label in pairs:
                    texts.setdefault(label, []).append(text)
                if len(usable := {label: own for label, own in texts.items() if len(own) >= 4}) > 1:
                    most = settings.max_rows and max(10, settings.max_rows // len(usable))
                    self.classes[task.name] = {label: own[:most] for label, own in usable.items()}
            elif len(pairs) > max(settings.shots):
                self.pairs[task.name] = pairs
        # Otherwise a source with a dozen near-identical tasks would fill the run.
        relatives = Counter(task.family for task in tasks)
        self.weights = {task.name: relatives[task.family] ** -0.5 for task in tasks}

    def _task(self, rng: Random, names: list[str], kind: str) -> str:
        if not names:
            raise InputError(
                f"No {kind} task has enough rows of at most {self.settings.max_words} words. "
                "Add one, raise `max_words`, or take that kind out of the recipe's `mix`."
            )
        return rng.choices(names, [self.weights[name] for name in names])[0]

    def classification(self, rng: Random, queries: int) -> Episode:
        task = self._task(rng, list(self.classes), "classification")
        texts = self.classes[task]
        if len(texts) > 2 and rng.random() < self.settings.merged:
            texts = _merge(rng, texts)
        most = min(len(texts), self.settings.max_classes)
        labels = rng.sample(sorted(texts), rng.choice([most, rng.randint(2, most)]))
        most_shots = max(1, min(self.settings.max_shots, self.settings.max_support // len(labels)))
        shots = rng.choice([most_shots, rng.randint(1, most_shots)])
        uneven = rng.random() < self.settings.uneven

        support, held_out = [], []
        for label, name in zip(labels, self._names(rng, labels), strict=True):
            pool = [(text, name) for text in rng.sample(texts[label], len(texts[label]))]
            size = min(rng.randint(1, 2 * shots) if uneven else shots, len(pool) - 1)
            support += pool[:size]
            held_out += pool[size : size - (-queries // len(labels))]
        return Episode(task, support, rng.sample(held_out, min(queries, len(held_out))))

    def _names(self, rng: Random, labels: list[str]) -> list[str]:
        if rng.random() < self.settings.opaque:
            pattern = rng.choice(["{}", "class {}", "L{}"])
            return [pattern.format(number) for number in rng.sample(range(2 * len(labels)), len(labels))]
        return rng.sample(labels, len(labels)) if rng.random() < self.settings.permuted else labels

    def generation(self, rng: Random, queries: int) -> Episode:
        task, shots = self._task(rng, list(self.pairs), "generation"), rng.choice(self.settings.shots)
        pairs = self.pairs[task]
        if rng.random() < self.settings.derived:
            derived = [pair for pair in dict(self._derive(rng, pairs)).items() if all(map(str.strip, pair))]
            pairs = derived if len(derived) >= _LEAST_DERIVED_ROWS else pairs
        style = restyle(rng, self._words) if rng.random() < self.settings.restyled else str
        shots = min(shots, len(pairs) - 1 - len(pairs) // 8)  # A derived task may have few rows.
        drawn = [
            (text, style(output)) for text, output in rng.sample(pairs, min(shots + queries, len(pairs)))
        ]
        return Episode(task, drawn[:shots], drawn[shots:])

    def _derive(self, rng: Random, pairs: list[Pair]) -> list[Pair]:
        source = rng.choices(self.sentences, [len(source) ** 0.5 for source in self.sentences])[0]
        texts = rng.choices(source, k=_DERIVED_ROWS)
        match rng.choices(list(_RULES), list(_RULES.values()))[0]:
            case "records":
                return record_task(rng, texts, self._words)
            case "picking":
                return picking_task(rng, texts)
            case "rewriting":
                return rewriting_task(rng, texts)
            case "templates" if self._templates:
                return rng.choice(self._templates)
            case "labels" if self.classes:
                episode = self.classification(rng, _DERIVED_ROWS)
                return episode.support + episode.queries
            case _:
                return [(output, text) for text, output in pairs]

    @cached_property
    def sentences(self) -> list[list[str]]:
        """Those of each task's inputs and outputs, however long its rows are, and those of the prose."""
        cells = [[cell for pair in _read_pairs(task) for cell in pair] for task in self._tasks]
        sources = [split_sentences(own, self.settings.max_words) for own in cells]
        return [source for source in [*sources, self._prose] if source]

    @cached_property
    def _words(self) -> list[str]:
        found = (word for source in self.sentences for text in source for word in text.split())
        return [word for word in dict.fromkeys(found) if word.isascii() and word.isalpha()] or ["answer"]

    @cached_property
    def _templates(self) -> list[list[Pair]]:
        return [task for pairs in self.pairs.values() for task in template_tasks(pairs)]


def _read_pairs(task: CorpusTask) -> list[Pair]:
    return list(dict(item.pair for split in ("train", "dev") for item in task.read(split)).items())


def _merge(rng: Random, texts: dict[str, list[str]]) -> dict[str, list[str]]:
    """Some of the classes become one, as in "billing, shipping or other"."""
    joined = rng.sample(sorted(texts), rng.randint(2, len(texts) - 1))
    kept = {label: own for label, own in texts.items() if label not in joined}
    name = " and ".join(joined) if len(joined) == 2 or "other" in kept else "other"
    return kept | {name: [text for label in joined for text in texts[label]]}
