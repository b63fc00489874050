"""A table of rows in, a table of rows to label out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from prompttrans.fewshot.spec import TaskSpec
from prompttrans.tables import Examples, Layout, Row, Table, text_of
from prompttrans.tables.columns import find_column
from prompttrans.tables.examples import label_of
from prompttrans.tables.formulas import defused


@dataclass(frozen=True)
class Worksheet:
    """Rows for a person to label, in the examples' own columns, so that they can be appended to them."""

    table: Table
    text_columns: Sequence[str]
    layout: Layout
    sources: Mapping[str, str]  # for each of its columns that is filled, the column of `table` that fills it
    labelled_in: str | None  # in a partly labelled sheet, the label column

    @classmethod
    def like(cls, examples: Examples, table: Table, text_columns: Sequence[str]) -> Self:
        label, own = examples.label_column, examples.table.columns
        sources = {name: found for name in own if name != label and (found := find_column(table, name))}
        if len(text_columns) != len(examples.text_columns):
            return cls.plain(table, text_columns, label)
        sources |= dict(zip(examples.text_columns, text_columns, strict=True))
        columns = {name: table.columns[sources[name]] if name in sources else own[name] for name in own}
        layout = Layout(columns, line=examples.text_columns[0])
        return cls(table, text_columns, layout, sources, label if examples.table is table else None)

    @classmethod
    def plain(cls, table: Table, text_columns: Sequence[str], label: str = "label") -> Self:
        """With no examples' file to follow: the rows' columns, and one for the label."""
        label = find_column(table, label) or label
        sources = {name: name for name in table.columns if name != label or name in text_columns}
        return cls(
            table, text_columns, Layout({**table.columns, label: str}, line=text_columns[0]), sources, None
        )

    def texts(self, spec: TaskSpec) -> Iterator[str]:
        """One for each row. It is empty if the row has been labelled."""
        known = {text for text, _ in spec.examples}
        for row in self.table.rows():
            text = text_of(row, self.text_columns)
            labelled = self.labelled_in and label_of(row, self.labelled_in, spec.label_separator)
            # A text that looks like a formula came back from an earlier worksheet behind an apostrophe.
            yield "" if labelled or defused(text) in known else text

    def rows(self, numbers: Sequence[int]) -> list[Row]:
        wanted = set(numbers)
        found = {
            number: dict.fromkeys(self.layout.columns) | {a: row.get(b) for a, b in self.sources.items()}
            for number, row in enumerate(self.table.rows())
            if number in wanted
        }
        return [found[number] for number in numbers]
