"""Each attention pattern against one plain pass over the whole sequence."""

import pytest
import torch
from torch.testing import assert_close

from prompttrans import PromptTrans, TaskSpec
from prompttrans.fewshot.context import NO_BLOCK, CompiledContext, Gate, JointContext, Prefixes
from prompttrans.fewshot.engine import Row
from prompttrans.fewshot.layout import HEAD, Demonstration, lay_out
from prompttrans.fewshot.prompting import build_prompt
from prompttrans.fewshot.settings import TranslatorSettings
from prompttrans.fewshot.translator import Translator
from prompttrans.t5.attention import mask_bias
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.config import T5Config
from prompttrans.t5.decoding import generate
from prompttrans.t5.model import Memory

DEMOS = [Demonstration([5, 6, 7], [8]), Demonstration([9], [10, 11]), Demonstration([12, 13], [8])]
LAYOUTS = ["augment", "replace-input", "replace-all"]
ROW = -9
DECODER_IDS = torch.tensor([[0, 7, 21]])


@pytest.fixture(scope="module")
def t5(tiny_backbone_dir):
    return Checkpoint(tiny_backbone_dir).load().requires_grad_(False)


def random_gate():
    gate = Gate(heads=4).requires_grad_(False)
    for parameter in gate.parameters():
        parameter.normal_()
    return gate


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("hidden", [NO_BLOCK, 1])
@pytest.mark.parametrize("fold", [False, True])
def test_cached_context_equals_an_uncached_pass_under_the_same_mask(t5, layout, hidden, fold):
    torch.manual_seed(0)
    prefix = lay_out(DEMOS, 3, 2, layout, "compiled")
    embeddings, rows = torch.randn(1, len(prefix.ids), 64), torch.randn(2, 8, 64)
    gates = random_gate(), random_gate()
    mask = torch.arange(8) < torch.tensor([[5], [8]])
    context = CompiledContext.encode(t5, Prefixes.of([prefix], t5.device), embeddings, *gates)
    states, memory = context.read(t5, rows, mask, torch.tensor([hidden, NO_BLOCK]), fold)

    owners, positions = prefix.owners + [ROW] * 5, torch.tensor([prefix.positions + list(range(5))])
    visible = torch.tensor(
        [[key != hidden if query == ROW else key in (HEAD, query) for key in owners] for query in owners]
    )
    encoder_gate, decoder_gate = (
        torch.nn.functional.pad(gate(context.owners), (0, 5))[:, :, None] for gate in gates
    )
    is_row = torch.tensor(owners)[:, None] == ROW
    bias = t5.encoder.position_bias(positions, positions) + mask_bias(visible) + encoder_gate * is_row
    whole = t5.encoder(torch.cat([embeddings, rows[:1, :5]], 1), bias)
    plain = Memory(t5.project(whole), decoder_gate + mask_bias(visible[-1]))

    assert_close(states[:1, :5], whole[:, -5:])
    assert_close(t5.decode(DECODER_IDS.repeat(2, 1), memory)[:1], t5.decode(DECODER_IDS, plain))
    assert generate(t5, memory, 6, beams=2)[0].ids == generate(t5, plain, 6, beams=2)[0].ids


def test_joint_is_the_backbone_on_the_concatenation(t5):
    torch.manual_seed(0)
    prefix, row, mask = torch.randn(1, 6, 64), torch.randn(1, 4, 64), torch.ones(1, 10, dtype=torch.bool)
    context = JointContext(prefix, torch.tensor([[HEAD, HEAD, 0, 0, 1, 1]]))
    _, memory = context.read(t5, row, mask[:, :4], torch.tensor([NO_BLOCK]), fold=False)
    plain = t5.remember(t5.encode(torch.cat([prefix, row], 1), mask), mask)
    assert_close(t5.decode(DECODER_IDS, memory), t5.decode(DECODER_IDS, plain))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_example_cannot_see_its_own_label(tmp_path, tiny_backbone_dir, make_translator, layout):
    engine = PromptTrans.load(
        make_translator(tmp_path, tiny_backbone_dir, classify_layout=layout), "fp32"
    ).engine
    features = {True: [], False: []}
    for label in ("card", "order"):
        prompt = build_prompt(
            engine,
            TaskSpec.build([("my card", label), ("refund", "card"), ("login", "order")], mode="classify"),
        )
        for hide, found in features.items():
            row = Row(
                prompt, engine.tokenize(["my card"], 9)[0], prompt.block_of("my card") if hide else NO_BLOCK
            )
            found.append(engine.evidence([row])[prompt].features)
    assert_close(*features[True])
    assert not torch.allclose(*features[False], atol=1e-4)


def test_the_papers_translator_has_about_26_million_parameters():
    large = T5Config(d_model=1024, d_ff=2816, heads=16, gated=True)
    with torch.device("meta"):
        translator = Translator(TranslatorSettings(backbone="t5-large"), large)
    assert round(sum(parameter.numel() for parameter in translator.parameters()) / 1e6) == 26


@torch.no_grad()
def test_an_answers_probability_is_the_one_that_training_sees(tiny_model):
    engine = tiny_model.engine
    prompt = tiny_model.compile([("my card", "card"), ("a parcel", "order")], mode="generate").solver.prompt
    rows = engine.rows(prompt, ["refund"])
    [written] = engine.generate(rows, [5])
    memory = engine.read(rows, fold=False)[1]
    losses = engine.t5.token_losses(memory, torch.tensor([written.ids]))
    assert written.log_probability == pytest.approx(-float(losses.sum()), abs=1e-4)
