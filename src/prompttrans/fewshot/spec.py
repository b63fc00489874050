"""A task as its user states it: checked examples and options, with no model involved."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Literal, Self, get_args

from pydantic import BaseModel, ValidationError

from prompttrans.errors import InputError
from prompttrans.fewshot.labels import merge_spellings, split_cell
from prompttrans.fewshot.mode import Mode, guess_mode
from prompttrans.tables.table import plain_name

logger = logging.getLogger(__name__)

Example = tuple[str, str]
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
    context: tuple[
        Example, ...
    ] = ()  # the examples for the model's context, once `keep_context` has settled them

    @property
    def labels(self) -> list[str]:
        """The classes, sorted. A generation task has none."""
        cells = () if self.mode == "generate" else {cell for _, cell in self.examples}
        return sorted({label for cell in cells for label in self.labels_in(cell)})

    def labels_in(self, cell: str) -> list[str]:
        return split_cell(cell, self.label_separator if self.mode == "multilabel" else None)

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
            mode, plain = guess_mode(set(pairs), label_separator)
            doubt = "" if plain else " That is a guess: set the mode to classify, multilabel or generate."
            level = logging.INFO if plain else logging.WARNING
            logger.log(level, "Mode: %s, judging by %d examples.%s", mode, len(pairs), doubt)
        if mode != "generate":
            cells = merge_spellings(
                [cell for _, cell in pairs], label_separator if mode == "multilabel" else None
            )
            pairs = [(text, cell) for (text, _), cell in zip(pairs, cells, strict=True)]
        try:
            spec = cls.model_validate(
                {
                    "examples": _distinct(pairs, repeat_key(mode)),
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


def repeat_key(mode: str) -> Callable[[str], str]:
    """Texts that agree under this are one text. Case and spacing matter only where they can be copied."""
    return str if mode == "generate" else plain_name


def _distinct(examples: list[Example], key: Callable[[str], str]) -> list[Example]:
    """A repeat would vouch for its twin in leave-one-out error, and so inflate every confidence."""
    distinct = {(key(text), label): (text, label) for text, label in sorted(examples)}
    if repeats := len(examples) - len(distinct):
        logger.info("%d of the examples repeat another, and count once.", repeats)
    return sorted(distinct.values())


def _check_classes(labels: list[str]) -> None:
    if len(labels) < 2:
        raise InputError(f"At least two classes are needed, and the examples have {labels}. Add another.")
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"The examples have {len(labels):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check the label column, or use the mode generate."
        )


def _normalised_shares(shares: Mapping[str, float], labels: list[str]) -> dict[str, float]:
    given = {plain_name(str(label)): share for label, share in shares.items()}
    if given.keys() != {plain_name(label) for label in labels}:
        raise InputError(f"The class shares name {list(shares)}. Give one for each of {labels}.")
    if not all(0 < share < math.inf for share in given.values()):
        raise InputError("Each class share must be a number above zero.")
    # Shares are clamped, so that neither the sum nor a logarithm can leave the floats' range.
    relative = {label: max(given[plain_name(label)] / max(given.values()), 1e-12) for label in labels}
    return {label: share / sum(relative.values()) for label, share in relative.items()}
