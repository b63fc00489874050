from hypothesis import given
from hypothesis import strategies as st

from prompttrans.fewshot.frame import Frame


@given(st.lists(st.text('{}a1 "', max_size=6), min_size=1, max_size=4), st.text("{}a ", max_size=3))
def test_every_output_is_its_inner_part_in_the_frame(middles, edge):
    outputs = [f"{edge}{middle}{edge}" for middle in middles]
    frame = Frame.find(outputs, str.isalnum)
    assert [frame.wrap(frame.strip(output)) for output in outputs] == outputs


def test_what_the_model_can_spell_is_left_to_it():
    assert Frame.find(["It is 1.", "It is 2."], str.isascii) == Frame()
