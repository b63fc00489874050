"""Deep prompts, and several tasks in one training pass."""

import pytest
import torch
from torch.testing import assert_close

from prompttrans import PromptTrans, TaskSpec
from prompttrans.fewshot.context import CompiledContext
from prompttrans.fewshot.deep import DeepTranslator
from prompttrans.fewshot.prompting import build_prompt, generation_context

TASKS = [
    [("my card", "card"), ("a parcel is not my order", "order"), ("login", "password")],
    [("refund the money", "a refund")],
]
QUERIES = [
    [("money", "card"), ("the order is shipping", "order or not")],
    [("a", "a"), ("my login", "login")],
]


def test_untrained_it_is_the_plain_encoder(tiny_model):
    torch.manual_seed(0)
    t5, x = tiny_model.engine.t5, torch.randn(2, 9, 64)
    mask = torch.arange(9) >= torch.tensor([[0], [4]])
    states, cache = DeepTranslator(t5.config, length=3, rank=4).requires_grad_(False)(t5, x, mask)
    plain = []
    assert_close(states[1:, 4:], t5.encoder(x[1:, 4:], t5.encoder.bias(mask[1:, None, 4:]), cache=plain))
    assert_close([layer.values[:, 1:, 4:] for layer in cache], [layer.values for layer in plain])


@torch.no_grad()
def test_rows_read_a_few_at_a_time_have_the_states_of_one_pass(tiny_model, monkeypatch):
    engine = tiny_model.engine
    prompt = build_prompt(engine, TaskSpec.build(TASKS[0], mode="generate"))
    rows = engine.rows(prompt, ["the order is not shipping", "my card", "login", "refund my money"])
    whole = engine.read(rows, fold=True)[0]
    monkeypatch.setattr("prompttrans.t5.runs._CACHED_SCORES", 1)
    for row, one, other in zip(rows, whole, engine.read(rows, fold=True)[0], strict=True):
        assert_close(one[: len(row)], other[: len(row)], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("pattern", "deep"), [("joint", None), ("compiled", None), ("compiled", {"rank": 4})], ids=str
)
def test_tasks_that_share_a_pass_have_the_loss_of_each_alone(
    tmp_path, tiny_backbone_dir, make_translator, pattern, deep
):
    engine = PromptTrans.load(make_translator(tmp_path, tiny_backbone_dir, deep=deep), "fp32").engine
    for weight in engine.translator.parameters():
        weight += torch.randn_like(weight) / 10
    specs = [TaskSpec.build(examples, mode="generate", pattern=pattern) for examples in TASKS]
    inputs, targets = ([engine.tokenize([pair[i] for pair in own], 99) for own in QUERIES] for i in (0, 1))

    alone = []
    for spec, own, answers in zip(specs, inputs, targets, strict=True):
        prompt = build_prompt(engine, spec)
        alone.append(engine.loss(prompt.context, list(map(prompt.cue.around, own)), answers))
    context, cues = generation_context(engine, specs)
    rows = [cue.around(ids) for cue, own in zip(cues, inputs, strict=True) for ids in own]
    assert_close(engine.loss(context, rows, targets[0] + targets[1]), sum(alone) / 2)
    assert abs(alone[0] - alone[1]) > 0.01


def test_a_row_carries_no_example(tiny_model):
    cues = [tiny_model.compile(examples, mode="generate").solver.prompt.cue for examples in TASKS]
    assert cues[0] == cues[1]


def test_a_context_is_copied_only_for_a_few_rows(tiny_model, monkeypatch):
    copies, merge = [], CompiledContext.merge
    monkeypatch.setattr(CompiledContext, "merge", staticmethod(lambda own: copies.extend(own) or merge(own)))
    monkeypatch.setattr("prompttrans.fewshot.engine.worker_count", lambda device: 1)
    tasks = [tiny_model.compile(TASKS[i % 2], mode="generate", pattern="compiled") for i in range(4)]
    counts = zip(tasks, (9, 9, 1, 2), strict=True)
    requests = [(task, "my card" + " a" * i) for task, count in counts for i in range(count)]
    together = tiny_model.predict_many(requests)
    assert len(copies) == 3
    assert [answer.prediction for answer in together] == [t.predict([x])[0].prediction for t, x in requests]
