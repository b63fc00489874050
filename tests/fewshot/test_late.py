"""Classification in which the cue reads the row late, against one plain pass under the same masks."""

import pytest
import torch
from torch.testing import assert_close

from prompttrans import InputError, TaskSpec
from prompttrans.fewshot.context import NO_BLOCK
from prompttrans.fewshot.engine import Row
from prompttrans.fewshot.prompting import build_prompt
from prompttrans.fewshot.resemblance import STRANGE
from prompttrans.t5.attention import mask_bias

EXAMPLES = [("my card", "card"), ("the money", "card"), ("a parcel", "order"), ("shipping is", "order")]


@pytest.fixture
def model(tiny_model):
    return tiny_model


def prompt_for(engine, examples, **options):
    return build_prompt(engine, TaskSpec.build(examples, mode="classify"), **options)


def test_it_equals_a_plain_pass_whose_lower_layers_hide_the_row_from_the_cue(model):
    engine, t5 = model.engine, model.engine.t5
    prompt, text = prompt_for(engine, EXAMPLES, most=0), [5, 6, 7]
    found = engine.look([Row(prompt, text), Row(prompt, [8] * 9)])[0][0]

    before, [end] = prompt.cue.before, prompt.cue.after
    ids = torch.tensor([[*before, end, *text, end]])  # The cue has an end mark that only it can see.
    place = torch.arange(ids.shape[1])
    in_row, kept, positions = (
        place > len(before),
        place != len(before),
        (place - 1 * (place > len(before)))[None],
    )
    bias = t5.encoder.position_bias(positions, positions) + mask_bias(
        torch.where(in_row[:, None], kept, ~in_row)
    )
    x = t5.encoder(engine.translator.embed(t5, ids, engine.translator.cue_prompt), bias, layers=slice(1))
    plain = t5.encode(x[:, kept], kept[None, kept], slice(1, None))[0]
    assert_close(found[: len(plain)], plain)


def test_some_layers_must_be_left_below(tmp_path, tiny_backbone_dir, make_translator):
    with pytest.raises(InputError, match="below the backbone's 2 layers"):
        make_translator(tmp_path, tiny_backbone_dir, late={"layers": 2})


def test_an_example_cannot_see_its_own_label(model):
    prompts = [prompt_for(model.engine, [*EXAMPLES, ("refund", label)]) for label in ("card", "order")]
    assert_close(*(prompt.context.cue_without(prompt.block_of("refund")) for prompt in prompts))
    assert not torch.allclose(*(prompt.context.cue_without(NO_BLOCK) for prompt in prompts), atol=1e-3)


def test_a_class_prompt_moves_its_own_name_and_nothing_else(model):
    prompt = prompt_for(model.engine, EXAMPLES)
    moved = (prompt.context.cue_without(NO_BLOCK) - prompt.context.cue.states).any(1).nonzero()[:, 0].tolist()
    assert [prompt.cue.before[place] for place in moved] == model.engine.tokenize(["card order"], 9)[0]


def test_a_strange_row_keeps_its_prediction_and_gets_a_note(model):
    task = model.compile([(f"my card is a card {n}", "ab"[n % 2]) for n in range(8)], mode="classify")
    usual, strange = task.predict(["my card is a card 9", "XYZ?!"])
    assert (usual.note, strange.note) == ("", STRANGE)
    assert strange.prediction


def test_classes_that_are_only_numbered_get_words_and_keep_their_labels(model):
    task = model.compile([(text, "07" if label == "card" else "1") for text, label in EXAMPLES])
    first, second = task.solver.prompt.names
    assert first != second and (first + second).isalpha()
    assert [answer.prediction for answer in task.predict(["my card", "a parcel"])] == ["07", "1"]
    assert model.compile(EXAMPLES).solver.prompt.names == ["card", "order"]


def test_evidence_stored_under_other_names_is_not_used(model, tmp_path, monkeypatch):
    examples = [(text, str(len(label))) for text, label in EXAMPLES]
    model.compile(examples).save(tmp_path / "numbered.task")
    monkeypatch.setattr("prompttrans.fewshot.prompting._find_names", lambda *_: ["refund money", "login"])
    assert model.load_task(tmp_path / "numbered.task").predict(["card"]) == model.compile(examples).predict(
        ["card"]
    )


def test_tasks_of_any_kind_share_passes(model):
    many = [(f"order {number}", f"label {number}") for number in range(20)]
    tasks = [
        model.compile(EXAMPLES),
        model.compile(EXAMPLES, describe="the money is to a card"),
        model.compile(EXAMPLES, pattern="joint"),
        model.compile([*EXAMPLES, ("card and parcel", "card|order")], mode="multilabel"),
        model.compile(many, mode="classify"),
    ]
    together = model.predict_many([(task, "my refund") for task in tasks])
    for task, answer in zip(tasks, together, strict=True):
        assert answer.probabilities == pytest.approx(task.predict(["my refund"])[0].probabilities, abs=1e-4)


def test_a_prompt_without_the_label_list_outlasts_new_examples(model):
    many = [(f"order {number}", f"label {number}") for number in range(20)]
    task = model.compile(many, mode="classify")
    grown = model.compile([*many, ("refund", "label 3")], mode="classify", previous=task)
    assert grown.solver.prompt is task.solver.prompt
