"""What requests and answers hold. An unknown field is an error, so none can name a path or a model."""

from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt

from prompttrans.fewshot.mode import Mode
from prompttrans.fewshot.prediction import Prediction
from prompttrans.fewshot.spec import MAX_CLASSES, MAX_EXAMPLES, TaskSpec, repeat_key
from prompttrans.service.settings import MAX_ROWS
from prompttrans.service.store import SheetSummary, TaskSummary
from prompttrans.tables import as_text

# JSON can hold half of a surrogate pair, such as a cut emoji. It is read as it is in a file.
_ENCODABLE = BeforeValidator(lambda value: as_text(value) if isinstance(value, str) else value)
Text = Annotated[str, _ENCODABLE]
Name = Annotated[str, Field(max_length=1000), _ENCODABLE]


class _Request(BaseModel, frozen=True, extra="forbid"):
    pass


class Example(_Request, frozen=True):
    text: Text
    label: Text


class Examples(_Request, frozen=True):
    examples: list[Example] = Field(
        min_length=1,
        max_length=MAX_EXAMPLES,
        examples=[[{"text": "Loved it.", "label": "good"}, {"text": "Awful.", "label": "bad"}]],
    )

    def added_to(self, spec: TaskSpec) -> TaskSpec:
        key = repeat_key(spec.mode)
        texts = {key(example.text) for example in self.examples}
        kept = [(text, label) for text, label in spec.examples if key(text) not in texts]
        added = [(example.text, example.label) for example in self.examples]
        return TaskSpec.build(kept + added, **spec.model_dump(exclude={"examples", "context"}))


class NewTask(Examples, frozen=True):
    name: Name = ""
    mode: Literal["auto"] | Mode = Field("auto", description="`auto` decides from the examples.")
    describe: Name = Field("", description="A sentence that describes the task.")
    label_separator: Name = Field("|", description="Between a cell's labels in `multilabel` mode.")
    class_shares: dict[Text, float] | None = Field(
        None, description="How common each class is in the rows.", examples=[None]
    )

    def spec(self) -> TaskSpec:
        pairs = [(example.text, example.label) for example in self.examples]
        return TaskSpec.build(pairs, **self.model_dump(exclude={"examples", "name"}))


class SavedTask(TaskSummary, frozen=True):
    messages: list[str] = Field(description="What was decided or noticed on the way.")


class WholeTask(TaskSummary, frozen=True):
    examples: list[Example]
    describe: str
    label_separator: str
    class_shares: dict[str, float] | None


class TaskList(BaseModel):
    tasks: list[TaskSummary]


class Texts(_Request, frozen=True):
    texts: list[Text] = Field(max_length=MAX_ROWS, examples=[["A dull film."]])
    min_confidence: float = Field(0, ge=0, le=1, description="Rows below it get an empty prediction.")
    explain: bool = Field(False, description="Fill `evidence` with the examples that weighed most.")


class Predictions(BaseModel):
    predictions: list[Prediction]


class SheetList(BaseModel):
    sheets: list[SheetSummary]


class RowLabel(NamedTuple):
    row: NonNegativeInt
    label: Name


class SheetChange(_Request, frozen=True):
    """What is left out stays as it is."""

    text_columns: list[Text] | None = Field(None, min_length=1)
    classes: list[Name] | None = Field(
        None, max_length=MAX_CLASSES, description="Those that rows have are kept as well."
    )
    describe: Name | None = None
    labels_from: Text | None = Field(None, description="A column that labels rows which have no label yet.")
    labels: list[RowLabel] = Field([], max_length=MAX_EXAMPLES, description="An empty label clears a row.")


class RowNumbers(_Request, frozen=True):
    rows: list[NonNegativeInt] = Field(max_length=MAX_ROWS)


class SheetRows(BaseModel):
    texts: list[str]
    predictions: list[Prediction | None] = Field(description="Those computed since the last change.")


class Problem(BaseModel):
    detail: str = Field(description="The cause and the remedy.")
