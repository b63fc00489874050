"""Frozen kernels against plain fp32."""

import os
import subprocess
import sys

import pytest
import torch

from prompttrans import InputError
from prompttrans.t5.attention import MASKED
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.kernels import Int8Kernel, _weight_levels, has_int8, softmax
from prompttrans.t5.projection import Precision

needs_int8 = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="needs x86 with AVX2")


def relative_error(actual, expected):
    return float((actual.float() - expected).norm() / expected.norm())


@pytest.mark.parametrize(
    ("name", "tolerance"), [("fp32", 1e-5), ("bf16", 0.04), pytest.param("int8", 0.08, marks=needs_int8)]
)
def test_outputs_and_input_gradients_follow_the_plain_model(tiny_backbone_dir, name, tolerance):
    checkpoint, results = Checkpoint(tiny_backbone_dir), []
    for model in (checkpoint.load(Precision.choose(name, "cpu"), backward=True), checkpoint.load()):
        prompt = torch.randn(2, 7, 64, generator=torch.Generator().manual_seed(0)).requires_grad_()
        mask = torch.ones(2, 7, dtype=torch.bool)
        states = model.encode(prompt, mask)
        model.token_losses(
            model.remember(states, mask), torch.tensor([[5, 6, 1], [9, 1, 0]])
        ).sum().backward()
        results.append((states.detach(), prompt.grad))
    for fast, plain in zip(*results, strict=True):
        assert relative_error(fast, plain) < tolerance


@needs_int8
@pytest.mark.parametrize("dtype", [torch.float32, Precision.choose("auto", "cpu").dtype])
def test_int8_rows_do_not_depend_on_their_neighbours(dtype):
    torch.manual_seed(0)
    weight, rows = torch.randn(32, 64), torch.randn(500, 64).to(dtype)
    kernel = Int8Kernel([weight], dtype)
    rows[1], rows[2] = rows[1] * 1e4, 0
    assert torch.equal(kernel(rows)[:1], kernel(rows[:1]))
    assert not kernel(rows)[2].any()
    assert relative_error(kernel(rows[3:]), rows[3:].float() @ weight.T) < 0.02


@needs_int8
def test_weights_packed_under_autocast_are_the_same(tiny_backbone_dir):
    x, found = torch.randn(5, 64, generator=torch.Generator().manual_seed(0)), []
    for mixed in (True, False):
        model = Checkpoint(tiny_backbone_dir).load(Precision.choose("int8", "cpu"), backward=True)
        _weight_levels.cache_clear()
        with torch.autocast("cpu", enabled=mixed):
            found.append(model.encoder.blocks[0].attention.input(x)[0])
    assert torch.equal(*found)


def test_the_fast_softmax_follows_the_plain_one():
    scores = 5 * torch.randn(12, 8, 33, 33, generator=torch.Generator().manual_seed(0)).bfloat16()
    scores[..., 20:] = MASKED
    assert relative_error(softmax(scores), scores.float().softmax(-1)) < 0.01
    assert not softmax(scores)[..., 20:].any()


@needs_int8
def test_int8_does_not_saturate_without_vnni():
    script = (
        "import torch; from prompttrans.t5.kernels import Int8Kernel; ones = torch.ones(96, 128);"
        "print(float(Int8Kernel([ones], torch.float32)(ones).mean()))"
    )
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert float(subprocess.check_output([sys.executable, "-c", script], env=environment)) == pytest.approx(
        128
    )


@pytest.mark.parametrize(
    ("name", "device", "message"), [("fp16", "cpu", "overflow"), ("auto", "abacus", "Try cpu")]
)
def test_impossible_choices_are_refused(name, device, message):
    with pytest.raises(InputError, match=message):
        Precision.choose(name, device)
