import pytest
from hypothesis import given
from hypothesis import strategies as st

from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.config import UNKNOWN
from prompttrans.t5.tokenizer import Tokenizer, unescape

AWKWARD = st.lists(
    st.sampled_from(["</s>", "<pad>", "<extra_id_0>", "&#60;", "&", "# 5;", " ", "  ", "\n"])
    | st.text(max_size=3)
)


@pytest.fixture(scope="module", params=["tiny", pytest.param("released", marks=pytest.mark.hub)])
def tokenizer(request, tiny_backbone_dir):
    return Tokenizer(
        tiny_backbone_dir if request.param == "tiny" else Checkpoint("google/flan-t5-small").folder
    )


@given(AWKWARD.map("".join))
def test_text_never_becomes_a_control_token(tokenizer, text):
    assert tokenizer.control & set(tokenizer.encode([text])[0]) <= {UNKNOWN}


@given(AWKWARD.map("".join).map(str.strip))
def test_escaped_text_comes_back_whole(tokenizer, text):
    assert unescape(tokenizer.decode(tokenizer.encode([tokenizer.escape(text)])[0])) == text


def test_symbols_keep_their_sense(tokenizer):
    assert tokenizer.describe_symbols("ok 👍👍 Dvořak").split() == ["ok", "thumbs", "up", "sign", "Dvorak"]


def test_a_lone_surrogate_is_read_as_damage(tokenizer):
    assert tokenizer.encode(["a\ud800"]) == tokenizer.encode(["a\ufffd"])
