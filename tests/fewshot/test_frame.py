from hypothesis import given
from hypothesis import strategies as st

from prompttrans.fewshot.engine import Engine
from prompttrans.fewshot.frame import Frame
from prompttrans.t5.config import EOS
from prompttrans.t5.decoding import Generation


@given(st.lists(st.text('{}a1 "', max_size=6), min_size=1, max_size=4), st.text("{}a ", max_size=3))
def test_every_output_is_its_inner_part_in_the_frame(middles, edge):
    outputs = [f"{edge}{middle}{edge}" for middle in middles]
    frame = Frame.find(outputs, str.isalnum)
    assert [frame.wrap(frame.strip(output)) for output in outputs] == outputs


def test_what_the_model_can_spell_is_left_to_it():
    assert Frame.find(["It is 1.", "It is 2."], str.isascii) == Frame()


def test_an_empty_answer_is_noted_inside_its_frame(tiny_model, monkeypatch):
    task = tiny_model.compile([("my card", "{card}"), ("a parcel", "{order}")], mode="generate")
    monkeypatch.setattr(Engine, "generate", lambda _, rows, *rest: [Generation([EOS], 0.0)] * len(rows))
    [answer] = task.predict(["refund"])
    assert (answer.prediction, answer.note) == ("{}", "unsure: the model gave no answer")
