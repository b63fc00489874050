"""Tasks and texts made by rule."""

from random import Random

from hypothesis import given
from hypothesis import strategies as st

from prompttrans.data.derived import picking_task, restyle, rewriting_task, template_tasks
from prompttrans.data.records import record_task
from prompttrans.data.sentences import varied_texts

texts = st.lists(st.text(min_size=1).filter(str.split), min_size=1, max_size=8)


@given(st.integers(), texts)
def test_any_text_makes_a_row_of_each_kind(seed, texts):
    for task in (picking_task, rewriting_task, lambda rng, own: record_task(rng, own, ["oak", "elm"])):
        rows = task(Random(seed), texts)
        assert len(rows) == len(texts)
        assert rows == task(Random(seed), texts)


@given(st.integers())
def test_a_style_keeps_the_answer_and_is_the_same_for_each(seed):
    style = restyle(Random(seed), ["oak", "elm"])
    assert "{7}" in style("{7}")
    assert style("{7}").replace("{7}", "8") == style("8")


def test_a_template_is_as_long_as_it_can_be_and_a_row_serves_one_task():
    pairs = [(f"Town{n} lies {way} of it", f"{way}{n}") for n in range(6) for way in ("north", "south")]
    assert template_tasks([*pairs, ("Nothing else is like this", "no")]) == [
        [(f"Town{n}", f"{way}{n}") for n in range(6)] for way in ("north", "south")
    ]


@given(st.integers(), st.integers(1, 200))
def test_varied_texts_are_distinct_and_never_those_to_avoid(seed, count):
    sources = [["my card", "a lost parcel"], ["card"]]
    found = varied_texts(Random(seed), sources, ["oak", "elm"], count, avoid={"card"})
    assert len(set(found)) == len(found) <= count
    assert "card" not in found
    assert count < 4 or {"my card", "a lost parcel"} <= set(found)
