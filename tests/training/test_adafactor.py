import pytest
import torch
import transformers
from torch import nn
from torch.testing import assert_close

from prompttrans.training.adafactor import Adafactor


@pytest.mark.parametrize("shape", [(130, 200), (50,), (16, 200), (1300, 512)])
def test_steps_equal_those_of_transformers(shape):
    torch.manual_seed(0)
    ours = nn.Parameter(torch.randn(shape) / 10)
    # Theirs factors every matrix, and T5's only the large ones.
    theirs = nn.Parameter(ours.detach().clone().view(shape if min(shape) >= 128 else -1))
    optimizers = Adafactor([ours], 0.01), transformers.Adafactor([theirs], 0.01, relative_step=False)
    for scale in (1, 0.01, 100, 1):
        gradient = scale * torch.randn(shape) * torch.rand(shape[-1])
        gradient[3] = 0
        ours.grad, theirs.grad = gradient.clone(), gradient.view_as(theirs)
        for optimizer in optimizers:
            optimizer.step()
        assert_close(ours, theirs.view(shape), atol=1e-6, rtol=0)
