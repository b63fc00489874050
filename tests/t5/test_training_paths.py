"""Packed training and cached decoding of every architecture, against one example at a time."""

import json

import pytest
import torch
import torch.nn.functional as F
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from prompttrans import InputError
from prompttrans.t5.attention import mask_bias
from prompttrans.t5.batch import fill_rows
from prompttrans.t5.checkpoint import Checkpoint, save_t5
from prompttrans.t5.config import EOS, PAD, T5Config
from prompttrans.t5.decoding import search, start_writing
from prompttrans.t5.dropout import dropout
from prompttrans.t5.loss import sequence_loss
from prompttrans.t5.model import T5
from prompttrans.t5.projection import Precision

ARCHITECTURES = ["encoder-decoder", "shared", "language-model", "prefix-lm"]
EXAMPLES = [
    ([5, 9, 33, 7, 8, 20, 21, 22, 23, 24, 25, EOS], [7, EOS]),
    ([11, 4, EOS], [30, 31, 32, 33, EOS]),
    ([EOS], [EOS]),
    ([12, 13, 14, EOS], [6, 6, EOS]),
]


def build(architecture="encoder-decoder", dropout=0.0, seed=0):
    torch.manual_seed(seed)
    sizes = {"d_model": 32, "d_ff": 48, "d_kv": 8, "heads": 3, "encoder_layers": 2, "decoder_layers": 2}
    return T5(T5Config(vocab_size=40, dropout=dropout, architecture=architecture, **sizes))


def plain_logits(model, inputs, targets):
    """For the inputs too, if the model is a single stack."""
    if not model.config.single_stack:
        return model(torch.tensor([inputs]), torch.tensor([[PAD, *targets[:-1]]]))[0]
    ids = torch.tensor([[PAD, *inputs, *targets[:-1]]])
    at = model.positions(ids.shape[1])
    visible = (at <= at.T) | ((at <= len(inputs)) & (model.config.architecture == "prefix-lm"))
    bias = model.decoder.position_bias(at, at) + mask_bias(visible)
    return model.logits(model.decoder(model.embed(ids), bias))[0]


def gradients(model, loss):
    return loss.detach(), torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_packed_loss_and_gradients_equal_plain_ones(architecture):
    model = build(architecture)
    logits = torch.cat([plain_logits(model, x, y)[-len(y) :] for x, y in EXAMPLES])
    plain = F.cross_entropy(logits, torch.tensor([token for _, y in EXAMPLES for token in y]))
    plain = plain + 0.1 * logits.logsumexp(-1).square().mean()
    assert_close(gradients(model, sequence_loss(model, EXAMPLES, z_loss=0.1)), gradients(model, plain))


def test_a_language_model_can_score_its_inputs():
    model = build("language-model")
    logits = torch.cat([plain_logits(model, x, y) for x, y in EXAMPLES])
    plain = F.cross_entropy(logits, torch.tensor([token for x, y in EXAMPLES for token in x + y]))
    assert_close(sequence_loss(model, EXAMPLES, score_inputs=True), plain)


def test_recomputing_changes_no_gradient_and_keeps_less():
    results, kept = [], []
    for recompute in (False, True):
        model, sizes = build(dropout=0.2), []
        if recompute:
            model.checkpoint_gradients()
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x, s=sizes: s.append(x.numel()) or x, lambda x: x
        ):
            loss = sequence_loss(model, EXAMPLES)
        results.append(gradients(model, loss))
        kept.append(sum(sizes))
    assert_close(*results, atol=0, rtol=0)
    assert kept[1] < kept[0] / 2


def test_bf16_gradients_follow_fp32():
    model = build()
    with torch.autocast("cpu", torch.bfloat16):
        loss = sequence_loss(model, EXAMPLES)
    fast, plain = (
        torch.cat([part.flatten() for part in gradients(model, value)[1]])
        for value in (loss, sequence_loss(model, EXAMPLES))
    )
    assert 0 < (fast - plain).norm() / plain.norm() < 0.1


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropout_keeps_the_mean_and_draws_independent_masks(dtype):
    torch.manual_seed(0)
    first, second = (dropout(torch.ones(400, 500, dtype=dtype), 0.1).float() for _ in range(2))
    assert float(first.mean()) == pytest.approx(1, abs=0.003)
    assert float((first == 0).float().mean()) == pytest.approx(0.1, abs=0.004)
    assert float(((first == 0) & (second == 0)).float().mean()) == pytest.approx(0.01, abs=0.001)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=40))
def test_rows_hold_every_sequence_once_and_at_most_one_is_half_empty(lengths):
    rows, width = fill_rows(lengths), -(-max(lengths) // 8) * 8
    assert sorted(index for row in rows for index in row) == list(range(len(lengths)))
    filled = [sum(lengths[index] for index in row) for row in rows]
    assert max(filled) <= width
    assert sum(size <= width / 2 for size in filled) <= 1


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("architectures", [*([name] for name in ARCHITECTURES), ["shared", "prefix-lm"]])
@torch.no_grad()
def test_decoding_scores_its_outputs_as_one_plain_pass_does(architectures, beams):
    models, inputs = [build(name) for name in architectures], [x for x, _ in EXAMPLES]
    outputs = search(start_writing(models, inputs, beams), [2, 6, 4, 5], beams, torch.tensor([PAD]))
    for x, output in zip(inputs, outputs, strict=True):
        logits = sum(plain_logits(model, x, output.ids)[-len(output.ids) :] for model in models) / len(models)
        expected = -F.cross_entropy(logits, torch.tensor(output.ids), reduction="sum")
        assert output.log_probability == pytest.approx(float(expected), abs=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_is_saved_and_loaded(architecture, tmp_path):
    save_t5(model := build(architecture), tmp_path)
    checkpoint, expected = Checkpoint(tmp_path, single_stack=True), plain_logits(model, *EXAMPLES[0])
    assert len(list(checkpoint.load().parameters())) == len(list(model.parameters()))
    for precision in (None, Precision.choose("fp32", "cpu")):
        assert_close(plain_logits(checkpoint.load(precision), *EXAMPLES[0]), expected)
    if model.config.single_stack:
        with pytest.raises(InputError, match="Use an encoder-decoder"):
            Checkpoint(tmp_path)
    else:
        theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
        inputs, targets = (torch.tensor([ids]) for ids in EXAMPLES[0])
        assert_close(theirs(inputs, labels=targets).logits[0], expected)


def test_t5s_beam_search_goes_on_while_a_beam_could_win():
    class Certain:
        """Sure of 5, 5, 5, EOS. Its second thought is always to end at once."""

        step = 0

        def advance(self, *_):
            self.step += 1

        @property
        def logits(self):
            return torch.tensor([0, 20.0 if self.step == 3 else 5.0, 0, 0, 0, 10]).repeat(2, 1)

    assert search(Certain(), 9, beams=2, alpha=0.6)[0].ids == [5, 5, 5, EOS]


def test_stacks_that_were_trained_apart_are_not_shared_again(tmp_path):
    save_t5(build(), tmp_path)
    config = json.loads((tmp_path / "config.json").read_text()) | {"prompttrans_architecture": "shared"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert Checkpoint(tmp_path).config.architecture == "encoder-decoder"


def test_later_layers_go_on_from_earlier_ones():
    model, ids = build(), torch.tensor([[5, 6, EOS], [7, EOS, PAD]])
    lower = model.encode(model.embed(ids), ids != PAD, slice(-1))
    assert_close(model.encode(lower, ids != PAD, slice(-1, None)), model.encode(model.embed(ids), ids != PAD))
