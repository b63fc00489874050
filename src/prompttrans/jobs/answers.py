"""The columns that a job adds to each row."""

from dataclasses import dataclass
from typing import Any

from prompttrans.fewshot.prediction import Prediction, quoted
from prompttrans.fewshot.spec import TaskSpec

Answer = dict[str, Any]
_DECIMALS = 4


@dataclass(frozen=True)
class AnswerOptions:
    min_confidence: float = 0.0
    top_k: int = 1
    explain: bool = False

    def columns(self, spec: TaskSpec) -> dict[str, type]:
        columns: dict[str, type] = {"prediction": str, "confidence": float, "note": str}
        for rank in range(1, min(self.top_k, len(spec.labels))):
            columns |= {f"runner_up_{rank}": str, f"runner_up_{rank}_confidence": float}
        return columns | ({"evidence": str} if self.explain else {})

    def answer(self, result: Prediction, spec: TaskSpec) -> Answer:
        answer: Answer = {
            "prediction": result.prediction,
            "confidence": round(result.confidence, _DECIMALS),
            "note": result.note,
        }
        chosen = [result.prediction]
        if spec.mode == "multilabel":
            chosen = result.prediction.split(spec.label_separator)
        others = [(label, share) for label, share in result.probabilities.items() if label not in chosen]
        others.sort(key=lambda other: -other[1])
        for rank, (label, share) in enumerate(others[: min(self.top_k, len(result.probabilities)) - 1], 1):
            answer |= {f"runner_up_{rank}": label, f"runner_up_{rank}_confidence": round(share, _DECIMALS)}
        if self.explain:
            answer["evidence"] = " ".join(f"[{label}] {quoted(text)}" for text, label in result.evidence)
        return answer


def given(label: str) -> Answer:
    """The answer for a row of a partly labelled sheet that has its label already."""
    return {"prediction": label, "confidence": 1.0, "note": "given: labelled in the input"}
