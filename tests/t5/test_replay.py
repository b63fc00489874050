"""The writer with fixed shapes, against the plain one. On a GPU its steps are a CUDA graph."""

import pytest
import torch

from prompttrans.t5 import replay
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.config import EOS, PAD
from prompttrans.t5.decoding import DecoderWriter, search
from prompttrans.t5.projection import Precision
from prompttrans.t5.tokenizer import pad


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("fold", [False, True])
@torch.inference_mode()
def test_it_writes_the_same_as_rows_finish_and_its_room_grows(
    tiny_backbone_dir, monkeypatch, device, beams, fold
):
    monkeypatch.setattr(replay, "_FIRST_ROOM", 4)
    t5 = Checkpoint(tiny_backbone_dir).load(Precision.choose("fp32", device))
    ids = pad([[5, 6, 7, EOS], [8, EOS], [9, 10, 11, 12, EOS], [13, EOS]], t5.device)
    memory = t5.remember(t5.encode(t5.embed(ids), ids != PAD), ids != PAD, fold)
    first = DecoderWriter(t5, memory, beams)
    writers = replay.ReplayWriter(t5, first.memory, beams, first.cache, first.logits.clone()), first

    limits, banned = [3, 19, 7, 12], torch.tensor([EOS], device=t5.device)
    found, plain = (search(writer, limits, beams, banned) for writer in writers)
    assert [len(output.ids) for output in found] == limits
    assert [output.ids for output in found] == [output.ids for output in plain]
    assert [output.log_probability for output in found] == pytest.approx(
        [output.log_probability for output in plain], abs=1e-3
    )
