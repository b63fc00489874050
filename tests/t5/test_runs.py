from unittest.mock import patch

import torch
from hypothesis import given
from hypothesis import strategies as st

from prompttrans.t5.runs import encode_in_runs


@given(st.lists(st.lists(st.booleans(), min_size=6, max_size=6), min_size=1, max_size=9), st.integers(0, 9))
def test_runs_are_bounded_and_lose_no_real_position(visible, context):
    mask = torch.tensor(visible)
    states = torch.arange(1.0, mask.numel() + 1).view(*mask.shape, 1)

    def encode(rows, width):
        run = states[rows, :width]
        assert len(run) == 1 or len(run) * width * (context + width) <= 100
        return run

    with torch.no_grad(), patch("prompttrans.t5.runs._CACHED_SCORES", 100):
        assert torch.equal(encode_in_runs(encode, mask, context)[mask], states[mask])
