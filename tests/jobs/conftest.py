import zlib
from dataclasses import dataclass, field

import pytest

from prompttrans.fewshot.prediction import Prediction
from prompttrans.fewshot.spec import TaskSpec
from prompttrans.jobs import local
from prompttrans.jobs.labelling import Labelling
from prompttrans.tables import open_table


@dataclass
class FakeTask:
    """Its confidence depends on the whole batch, so any change in batching shows in the output."""

    spec: TaskSpec = field(default_factory=lambda: TaskSpec.build([(x, x) for x in "abc"], mode="classify"))
    fingerprint: str = "first"
    before_batch: object = lambda number: None
    batches: list = field(default_factory=list)

    def predict(self, texts, min_confidence, explain, on_progress):
        self.before_batch(len(self.batches))
        self.batches.append(list(texts))
        on_progress(len(texts))
        confidence = zlib.crc32("\n".join(texts).encode()) / 2**32
        return [
            Prediction(
                prediction="a",
                confidence=confidence,
                note="",
                probabilities={"a": 0.5, "b": 0.2, "c": 0.3},
                evidence=((text, "a"),) if explain else (),
            )
            for text in texts
        ]

    @property
    def computed(self):
        return [text for batch in self.batches for text in batch]

    def run(self, job, advance=lambda rows: None):
        with open_table(job.input, job.reading) as table:
            local.run(Labelling(job, table, self.spec), self, advance)
        local.clean_up(job)
        return self


@pytest.fixture(scope="session")
def fake_task():
    return FakeTask
