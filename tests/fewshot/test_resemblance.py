import torch

from prompttrans.fewshot.readout import Evidence
from prompttrans.fewshot.resemblance import MIN_EXAMPLES, Resemblance


def near(centre, count):
    return Evidence(centre + torch.randn(count, 1, 64), torch.zeros(count, 2))


def test_rows_from_elsewhere_are_noted_and_usual_ones_seldom():
    torch.manual_seed(0)
    home, elsewhere = torch.randn(2, 64) * 2
    resemblance = Resemblance.fit(near(home, 24))
    assert all(resemblance.notes(near(elsewhere, 100)))
    assert sum(map(bool, resemblance.notes(near(home, 100)))) <= 3


def test_examples_in_near_copies_do_not_make_every_row_strange():
    torch.manual_seed(0)
    home = torch.randn(64) * 2
    examples = near(home, 12)
    assert sum(map(bool, Resemblance.fit(Evidence.concatenate([examples] * 2)).notes(near(home, 100)))) <= 5


def test_a_handful_of_examples_calls_nothing_strange():
    torch.manual_seed(0)
    assert not any(Resemblance.fit(near(5, MIN_EXAMPLES - 1)).notes(near(-5, 10)))
