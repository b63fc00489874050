"""The methods' fast paths, held to plain ones and to `transformers`."""

import shutil

import pytest
import tokenizers
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from prompttrans.experiments.paper.backbone import Backbone
from prompttrans.experiments.paper.hub_model import HubModel
from prompttrans.experiments.paper.methods.prompttrans import PaperPromptTrans
from prompttrans.experiments.paper.recipe import Lengths
from prompttrans.experiments.paper.workbench import task_of_episode
from prompttrans.fewshot.settings import TranslatorSettings
from prompttrans.fewshot.translator import Translator
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.config import EOS, T5Config
from prompttrans.t5.projection import Precision

SUPPORT = [("my card is not a card", "money"), ("the parcel", "shipping order")]
QUERIES = ["refund " * 400, "my login </s>", "the order to my password is not a parcel"]
LENGTHS, FP32 = Lengths(output=5), Precision.choose("fp32", "cpu")


@pytest.fixture(scope="module")
def model(tiny_backbone_dir):
    checkpoint = Checkpoint(tiny_backbone_dir)
    return Backbone(checkpoint, checkpoint.load(FP32, backward=True), LENGTHS)


def test_loss_gradient_and_answers_match_transformers(model, tiny_backbone_dir):
    oracle = transformers.T5ForConditionalGeneration.from_pretrained(tiny_backbone_dir)
    context = torch.randn(7, 64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    inputs = [torch.cat([context, model.embed([*ids, EOS])])[None] for ids in model.format.queries(QUERIES)]
    outputs = ["money", "a b", "the order"]
    labels = [torch.tensor([[*ids, EOS]]) for ids in model.format.outputs(outputs)]
    theirs = sum(oracle(inputs_embeds=x, labels=y).loss for x, y in zip(inputs, labels, strict=True)) / 3
    ours = model.loss(context, list(zip(QUERIES, outputs, strict=True)))
    assert_close(ours, theirs)
    assert_close(torch.autograd.grad(ours, context), torch.autograd.grad(theirs, context))
    written = [oracle.generate(inputs_embeds=x, max_new_tokens=5)[0].tolist() for x in inputs]
    assert model.answer(context, QUERIES) == list(map(model.tokenizer.decode, written))
    assert len({tuple(ids) for ids in written}) > 1


@pytest.mark.parametrize("layout", ["augment", "replace-input", "replace-all"])
def test_the_context_follows_the_papers_equations_and_every_prompt_learns(model, layout):
    method = PaperPromptTrans(
        backbone="", global_prompt=3, translated_prompt=2, encoder_prompt=4, layout=layout
    )
    translator, demos = method.translator(model), model.format.demonstrations(SUPPORT)
    p_g = translator.joint_prompt * translator.unit
    p_1, p_2 = (translator(model.t5, [demo.ids])[0] * translator.unit for demo in demos)
    expected = {
        "augment": [p_g, p_1, p_2, model.embed(demos[0].ids), model.embed(demos[1].ids)],
        "replace-input": [p_g, p_1, model.embed(demos[0].output), p_2, model.embed(demos[1].output)],
        "replace-all": [p_g, p_1, p_2],
    }
    context = method.context(model, translator, SUPPORT)
    assert_close(context, torch.cat(expected[layout]))
    model.loss(context, [("card", "money")]).backward()
    tuned = {id(weight) for weights, _ in method.rates(translator) for weight in weights}
    assert tuned == {id(w) for w in translator.parameters() if w.grad is not None and w.grad.any()}


def test_the_translator_has_the_papers_26_million_parameters():
    large = T5Config(d_model=1024, d_ff=2816, heads=16, gated=True)
    with torch.device("meta"):
        translator = Translator(TranslatorSettings(backbone=""), large)
    translator.unit = torch.tensor(1.0)
    groups = PaperPromptTrans(backbone="").rates(translator)
    assert sum(w.numel() for weights, _ in groups for w in weights) == pytest.approx(25.92e6, abs=1e4)


@given(st.integers(1, 50), st.integers(0, 5), st.integers())
def test_an_epoch_takes_each_task_once(tasks, epoch, seed):
    numbers = range(epoch * tasks, (epoch + 1) * tasks)
    assert sorted(task_of_episode(number, tasks, seed) for number in numbers) == list(range(tasks))


@given(st.lists(st.tuples(st.text(), st.text()), min_size=1, max_size=4), st.integers(60, 200))
def test_a_context_keeps_its_budget_and_every_output(model, support, budget):
    context = model.format.context(support, budget)
    assert len(context) <= budget and EOS not in context
    assert context[-len(last := model.format.demonstrations(support)[-1].output) :] == last


def test_a_t5_through_transformers_answers_as_our_own(model, tiny_backbone_dir, tmp_path):
    folder = shutil.copytree(tiny_backbone_dir, tmp_path / "t5")
    pieces = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    pieces.post_processor = tokenizers.processors.TemplateProcessing(
        "$A </s>", special_tokens=[("</s>", EOS)]
    )
    transformers.PreTrainedTokenizerFast(tokenizer_object=pieces, eos_token="</s>").save_pretrained(folder)
    hub = HubModel(str(folder), LENGTHS, FP32, spread=True)
    assert hub.answer(SUPPORT, QUERIES[::2], 99) == model.answer(
        model.text_context(SUPPORT, 99), QUERIES[::2]
    )


def test_a_decoder_only_model_answers_from_its_cache_as_without_one(tiny_backbone_dir, tmp_path):
    torch.manual_seed(0)
    sizes = {"vocab_size": 128, "n_positions": 64, "n_embd": 32, "n_layer": 2, "n_head": 2}
    config = transformers.GPT2Config(**sizes, initializer_range=0.5, bos_token_id=EOS, eos_token_id=EOS)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    file = shutil.copy(tiny_backbone_dir / "tokenizer.json", tmp_path / "pieces.json")
    transformers.PreTrainedTokenizerFast(tokenizer_file=str(file), eos_token="</s>").save_pretrained(tmp_path)
    hub = HubModel(str(tmp_path), Lengths(query=12, output=5), FP32, spread=False)

    queries, expected = hub.format.queries(QUERIES), []
    context = hub.format.context(SUPPORT * 3, 64 - 5 - max(map(len, queries)))
    for query in queries:
        ids = context + query
        assert EOS not in ids
        while len(ids) < len(context + query) + 5 and ids[-1] != EOS:
            ids.append(int(hub.model(torch.tensor([ids])).logits[0, -1].argmax()))
        expected.append(hub.tokenizer.decode(ids[len(context + query) :], skip_special_tokens=True).strip())
    assert hub.answer(SUPPORT * 3, QUERIES, 1024) == expected and len(set(expected)) > 1
