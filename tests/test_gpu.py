"""A GPU against the CPU. These are skipped without one."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from prompttrans import PromptTrans
from prompttrans.t5.text_model import Decoding, TextModel

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

EXAMPLES = [("my card", "card"), ("the money", "card"), ("a parcel", "order"), ("shipping", "order")]
ROWS = ["my money", "the parcel is not shipping", "refund " * 300, "login"]


@pytest.fixture(scope="module")
def models(tiny_model_dir):
    return [PromptTrans.load(tiny_model_dir, "fp32", device) for device in ("cpu", "cuda")]


@pytest.mark.parametrize("pattern", ["compiled", "joint"])
@pytest.mark.parametrize("mode", ["classify", "multilabel", "generate"])
def test_predictions_agree(models, mode, pattern):
    cpu, gpu = (model.compile(EXAMPLES, mode=mode, pattern=pattern).predict(ROWS) for model in models)
    assert [row.prediction for row in gpu] == [row.prediction for row in cpu]
    assert [row.confidence for row in gpu] == pytest.approx([row.confidence for row in cpu], abs=1e-3)


def test_a_task_compiled_in_bf16_on_a_gpu_opens_on_the_cpu(models, tiny_model_dir, tmp_path):
    task = PromptTrans.load(tiny_model_dir, "bf16", "cuda").compile(EXAMPLES, mode="classify")
    task.save(tmp_path / "task")
    cpu, gpu = (own.predict(ROWS, explain=True) for own in (models[0].load_task(tmp_path / "task"), task))
    assert [row.confidence for row in gpu] == pytest.approx([row.confidence for row in cpu], abs=0.05)


def test_threads_generate_at_once(models):
    task = models[1].compile(EXAMPLES, mode="generate")
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: [row.prediction for row in task.predict(ROWS)], range(12)))
    assert answers == [[row.prediction for row in task.predict(ROWS)]] * 12


def test_a_bare_t5_writes_the_same(tiny_backbone_dir):
    cpu, gpu = (TextModel([tiny_backbone_dir] * 2, "fp32", device) for device in ("cpu", "cuda"))
    decoding = Decoding(output_tokens=8, beams=2)
    assert gpu.generate(ROWS, decoding) == cpu.generate(ROWS, decoding)
