"""Our T5 against `transformers`, and each fast path against the plain one."""

import json

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from prompttrans import InputError
from prompttrans.t5.attention import attend, mask_bias
from prompttrans.t5.checkpoint import Checkpoint, save_t5
from prompttrans.t5.config import EOS, PAD, T5Config
from prompttrans.t5.decoding import generate, likeliest
from prompttrans.t5.model import T5
from prompttrans.t5.projection import Precision
from prompttrans.t5.tokenizer import Tokenizer, pad

TEXTS = [
    "translate English to German: That is good.",
    "summarize: The cat sat on the mat, then went out for a long walk in the rain, where it met a dog. " * 7,
    "Who wrote Emma?",
]
IDS = pad([[5, 9, 33, 70, 8, EOS], [11, 4, EOS]])
DECODER_IDS = torch.tensor([[PAD, 7, 21, 3], [PAD, 50, 50, 6]])


def remember(model, ids, fold=False):
    return model.remember(model.encode(model.embed(ids), ids != PAD), ids != PAD, fold)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def tiny(tiny_backbone_dir):
    return Checkpoint(tiny_backbone_dir).load()


@pytest.mark.hub
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_released_models_match_transformers(name):
    checkpoint = Checkpoint(name)
    ours = checkpoint.load(Precision.choose("fp32", "cpu"))
    theirs = transformers.T5ForConditionalGeneration.from_pretrained(checkpoint.folder)
    ids = pad([[*row, EOS] for row in Tokenizer(checkpoint.folder).encode(TEXTS)])
    assert (
        ids.tolist()
        == transformers.AutoTokenizer.from_pretrained(checkpoint.folder)(TEXTS, padding=True).input_ids
    )

    decoder_ids = torch.nn.functional.pad(ids[:, :4], (1, 0))
    expected = theirs(ids, attention_mask=ids != PAD, decoder_input_ids=decoder_ids).logits
    assert_close(ours(ids, decoder_ids), expected, atol=1e-3, rtol=0)
    for options in ({"num_beams": 1}, {"num_beams": 4, "early_stopping": True}):
        expected = theirs.generate(ids, attention_mask=ids != PAD, max_new_tokens=16, **options)
        outputs = generate(ours, remember(ours, ids), 16, options["num_beams"])
        for output, row in zip(outputs, expected[:, 1:].tolist(), strict=True):
            assert output.ids == (row[: row.index(EOS) + 1] if EOS in row else row)


@pytest.mark.parametrize("version", ["1.0", "1.1"])
@pytest.mark.parametrize("saved_by", ["prompttrans", "transformers 4", "transformers 5", "shards"])
def test_checkpoints_give_the_same_logits_in_both_libraries(tmp_path, version, saved_by):
    old = version == "1.0"
    sizes = {"vocab_size": 80, "d_model": 32, "d_ff": 48, "d_kv": 4, "heads": 3, "encoder_layers": 2}
    torch.manual_seed(0)
    original = T5(T5Config(**sizes, decoder_layers=1, gated=not old, tied=old, scaled=old)).eval()
    save_t5(original, folder := tmp_path / "ours")
    theirs = transformers.T5ForConditionalGeneration.from_pretrained(folder)
    if saved_by == "transformers 4":
        config = json.loads((folder / "config.json").read_text())
        del config["scale_decoder_outputs"]
        (folder / "config.json").write_text(json.dumps(config))
    elif saved_by != "prompttrans":
        theirs.save_pretrained(
            folder := tmp_path / "theirs", max_shard_size="20KB" if saved_by == "shards" else "1GB"
        )

    expected = original(IDS, DECODER_IDS)
    assert_close(theirs(IDS, attention_mask=IDS != PAD, decoder_input_ids=DECODER_IDS).logits, expected)
    assert_close(Checkpoint(folder).load()(IDS, DECODER_IDS), expected)


@pytest.mark.parametrize(
    ("sizes", "count"),
    [
        ({}, 60_506_624),
        (
            {
                "d_ff": 1024,
                "heads": 6,
                "encoder_layers": 8,
                "decoder_layers": 8,
                "gated": True,
                "tied": False,
            },
            76_961_152,
        ),
    ],
)
def test_parameter_counts_are_the_released_ones(sizes, count):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in T5(T5Config(**sizes)).parameters()) == count


def test_cached_decoding_equals_one_pass(tiny):
    memory, cache = remember(tiny, IDS), []
    steps = [tiny.decode(DECODER_IDS[:, [step]], memory, cache) for step in range(4)]
    assert_close(torch.cat(steps, 1), tiny.decode(DECODER_IDS, memory))


def test_folded_cross_attention_equals_projected(tiny):
    assert_close(*(tiny.decode(DECODER_IDS, remember(tiny, IDS, fold)) for fold in (True, False)))


def test_a_large_batch_is_encoded_as_it_is_in_training(tiny):
    ids = pad([[5 + row] * (600 - 150 * row) for row in range(3)])
    in_parts = tiny.encode(tiny.embed(ids), ids != PAD)
    with torch.enable_grad():
        assert_close(in_parts[ids != PAD], tiny.encode(tiny.embed(ids), ids != PAD)[ids != PAD])


@given(
    st.sampled_from([7, 128, 250, 640]),
    st.integers(1, 4),
    st.sets(st.integers(0, 6), max_size=3),
    st.integers(0, 99),
)
def test_the_likeliest_tokens_are_the_top_of_a_log_softmax(size, count, banned, seed):
    logits = 20 * torch.randn(3, size, generator=torch.Generator().manual_seed(seed))
    plain = logits.log_softmax(-1)
    plain[:, list(banned)] = -torch.inf
    found = likeliest(logits, count, torch.tensor(list(banned)) if banned else None)
    assert_close(found, tuple(plain.topk(count)))


def test_fused_attention_equals_plain(tiny):
    torch.manual_seed(0)
    source, queries = tiny.project(torch.randn(2, 9, 64))[0], torch.randn(4, 2, 300, 16) / 4
    bias = mask_bias(torch.rand(4, 2, 300, 9) < 0.9)
    assert_close(attend(queries, [source], bias)[:, :5], attend(queries[:, :, :5], [source], bias[:, :, :5]))


@pytest.mark.parametrize("fold", [False, True])
@pytest.mark.parametrize("beams", [1, 3])
def test_rows_that_end_early_do_not_disturb_the_others(tiny, beams, fold):
    together = generate(tiny, remember(tiny, IDS, fold), [3, 7], beams)
    alone = [generate(tiny, remember(tiny, IDS[[row]]), limit, beams)[0] for row, limit in enumerate([3, 7])]
    assert [output.ids for output in together] == [output.ids for output in alone]
    losses = tiny.token_losses(remember(tiny, IDS[[1]]), torch.tensor([together[1].ids]))
    assert together[1].log_probability == pytest.approx(-float(losses.sum()), abs=1e-3)


def test_a_score_that_is_not_finite_is_refused(tiny):
    memory = tiny.remember(torch.full((1, 2, 64), torch.nan), torch.ones(1, 2, dtype=torch.bool))
    with pytest.raises(InputError, match="not finite"):
        generate(tiny, memory, 4)


def test_a_damaged_checkpoint_is_named(tmp_path, make_backbone):
    weights = make_backbone(tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(InputError, match="not a whole T5 checkpoint"):
        Checkpoint(tmp_path)
