"""A task as its user states it: checked examples and options, with no model involved."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Literal, Self, get_args

from pydantic import BaseModel, ValidationError

from prompttrans.errors import InputError

logger = logging.getLogger(__name__)

Example = tuple[str, str]
Mode = Literal["classify", "multilabel", "generate"]
Pattern = Literal["joint", "compiled"]

MAX_EXAMPLES = 5000  # The readout is cubic in their number.
MAX_CLASSES = 1000


class TaskSpec(BaseModel, frozen=True, extra="forbid"):
    """Make one with `build`. Examples are sorted, so that their order cannot matter."""

    examples: tuple[Example, ...]
    mode: Mode
    describe: str = ""
    label_separator: str = "|"
    class_shares: dict[str, float] | None = None
    text_columns: tuple[str, ...] = ()  # of the file that the examples came from
    pattern: Pattern | None = None  # None leaves the choice to the translator

    @property
    def labels(self) -> list[str]:
        """The classes, sorted. A generation task has none."""
        cells = () if self.mode == "generate" else {cell for _, cell in self.examples}
        return sorted({label for cell in cells for label in self.labels_in(cell)})

    def labels_in(self, cell: str) -> list[str]:
        return _split(cell, self.label_separator if self.mode == "multilabel" else None)

    @classmethod
    def build(
        cls,
        examples: Iterable[Example],
        *,
        mode: str = "auto",
        describe: str = "",
        label_separator: str = "|",
        class_shares: Mapping[str, float] | None = None,
        text_columns: Sequence[str] = (),
        pattern: Pattern | None = None,
    ) -> Self:
        pairs = _checked(examples)
        if mode not in ("auto", *get_args(Mode)):
            raise InputError(f"There is no mode {mode!r}. Choose auto, classify, multilabel or generate.")
        if not label_separator:
            raise InputError("The label separator is empty. Give one, such as |.")
        if mode == "auto":
            mode = guess_mode(pairs, label_separator)
            logger.info("Mode: %s, judging by %d examples. Set the mode to change it.", mode, len(pairs))
        if mode != "generate":
            pairs = _merge_spellings(pairs, label_separator if mode == "multilabel" else None)
        try:
            spec = cls.model_validate(
                {
                    "examples": sorted(pairs),
                    "mode": mode,
                    "describe": describe or "",
                    "label_separator": label_separator,
                    "text_columns": text_columns,
                    "pattern": pattern,
                }
            )
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"The task's {problem['loc'][0]} is not valid. {problem['msg']}.") from error
        if mode != "generate":
            _check_classes(spec.labels)
        if class_shares is None:
            return spec
        if mode != "classify":
            raise InputError(f"Class shares apply to the mode classify, not {mode}. Leave them out.")
        return spec.model_copy(update={"class_shares": _normalised_shares(class_shares, spec.labels)})


def guess_mode(examples: Sequence[Example], label_separator: str = "|") -> Mode:
    """Classes recur and generated answers do not.

    >>> guess_mode([("Loved it.", "good"), ("Awful.", "bad")])
    'classify'
    >>> guess_mode([("Ann left.", "Ann"), ("Ask Bo.", "Bo")])
    'generate'
    """
    cells = [_split(cell, label_separator) for _, cell in examples]
    counts = Counter(_identity(label) for cell in cells for label in cell)
    # The share of labels seen once estimates how often a new row needs an unseen one (Good-Turing).
    recurring = sum(count == 1 for count in counts.values()) <= 0.4 * counts.total()
    if recurring or len(counts) < 2:
        return "multilabel" if any(len(cell) > 1 for cell in cells) else "classify"
    # A handful of examples may well show each class once.
    name_like = all(len(label.split()) <= 3 and label[0] not in "{[" for _, label in examples)
    copied = all(_identity(label) in _identity(text) for text, label in examples)
    sentences = any(len(text.split()) > 1 for text, _ in examples)
    return "classify" if len(examples) <= 6 and name_like and sentences and not copied else "generate"


def _identity(label: str) -> str:
    return " ".join(label.casefold().split())


def _split(cell: str, separator: str | None) -> list[str]:
    return [part.strip() for part in (cell.split(separator) if separator else [cell]) if part.strip()]


def _checked(examples: Iterable[Example]) -> list[Example]:
    pairs = []
    for number, example in enumerate(islice(examples, MAX_EXAMPLES + 1), 1):
        match example:
            case (str(text), str(label)) if text.strip() and label.strip():
                # Lone surrogates, which broken JSON escapes leave behind, cannot be stored.
                pairs.append(
                    (text.encode(errors="replace").decode(), label.encode(errors="replace").decode())
                )
            case (str(), str()):
                raise InputError(f"Example {number} has an empty text or label. Fill it in or remove it.")
            case _:
                raise InputError(
                    f"Example {number} is {example!r:.80}. Give a (text, label) pair of strings."
                )
    if not pairs:
        raise InputError("There are no examples. Give a few labelled rows for each class.")
    if len(pairs) > MAX_EXAMPLES:
        raise InputError(f"There are more than {MAX_EXAMPLES:,} examples. Keep a sample of each class.")
    return pairs


def _merge_spellings(examples: list[Example], separator: str | None) -> list[Example]:
    """Labels that differ only in case or spacing become their commonest spelling."""
    if bare := [cell for _, cell in examples if not _split(cell, separator)]:
        raise InputError(f"The label cell {bare[0]!r} holds no label. Fill it in or remove the example.")
    counts = Counter(label for _, cell in examples for label in _split(cell, separator))
    spellings: dict[str, list[str]] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings.setdefault(_identity(label), []).append(label)
    for variants in spellings.values():
        if len(variants) > 1:
            logger.info("The labels %s are one class, %r.", ", ".join(map(repr, variants)), variants[0])

    def merged(cell: str) -> str:
        return (separator or "").join(sorted({spellings[_identity(x)][0] for x in _split(cell, separator)}))

    return [(text, merged(cell)) for text, cell in examples]


def _check_classes(labels: list[str]) -> None:
    if len(labels) < 2:
        raise InputError(f"At least two classes are needed, and the examples have {labels}. Add another.")
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"The examples have {len(labels):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check the label column, or use the mode generate."
        )


def _normalised_shares(shares: Mapping[str, float], labels: list[str]) -> dict[str, float]:
    given = {_identity(label): share for label, share in shares.items()}
    if given.keys() != {_identity(label) for label in labels}:
        raise InputError(f"The class shares name {sorted(shares)}. Give one for each of {labels}.")
    if not all(0 < share < math.inf for share in given.values()):
        raise InputError("Each class share must be a number above zero.")
    # Shares are clamped, so that neither the sum nor a logarithm can leave the floats' range.
    relative = {label: max(given[_identity(label)] / max(given.values()), 1e-12) for label in labels}
    return {label: share / sum(relative.values()) for label, share in relative.items()}
