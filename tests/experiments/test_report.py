"""The report, intervals and stored results that every experiment shares."""

import json
import math
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prompttrans import InputError
from prompttrans.experiments.intervals import Estimate, bootstrap_mean
from prompttrans.experiments.plots import Bars, Lines
from prompttrans.experiments.report import Score, Section, Table, write_report
from prompttrans.experiments.results import Results


def test_a_report_shows_both_figures_escapes_text_and_fetches_nothing(tmp_path):
    name, ours = "<script>$x^$", Estimate(41.26, (39.0, 43.5))
    table = Table(
        [name, "Avg"], [[name, Score(ours, 47.6)], ["b", Score()], ["c", Score(Estimate(math.nan))]]
    )
    plots = [Bars({name: {name: ours}}, name), Lines({name: {1: ours, 2: Estimate(3)}}, name, name)]
    page = write_report(tmp_path, name, [Section(name, [name, table, *plots])], "paper").read_text("utf-8")
    assert all(text in page for text in ("41.3", "39.0 to 43.5", "paper 47.6", "not run", "undefined"))
    assert "<script" not in page
    assert re.findall(r'src="(\w+)', page) == ["data", "data"]


@settings(max_examples=10)
@given(st.lists(st.integers(0, 100), min_size=2, max_size=30))
def test_an_interval_holds_the_mean_and_stays_within_the_values(values):
    estimate = bootstrap_mean(values)
    assert min(values) <= estimate.interval[0] <= estimate.value <= estimate.interval[1] <= max(values)


def test_an_interval_is_as_wide_as_theory_says():
    low, high = bootstrap_mean([0, 1] * 200).interval
    assert high - low == pytest.approx(2 * 1.96 * 0.5 / 20, rel=0.1)


def test_a_score_file_of_format_1_opens():
    results = Results(Path(__file__).parents[1] / "stored" / "1")
    assert results.find("run", {"shots": 8, "clip_norm": math.inf}) == {"avg": 41.5}


def test_a_finished_run_is_skipped_unless_its_settings_changed(tmp_path):
    first = Results(tmp_path).once("a", {"shots": (8,), "seed": 0}, lambda: {"avg": math.nan})
    assert first == Results(tmp_path).once("a", {"shots": (8,), "seed": 0}, pytest.fail) == {"avg": None}
    with pytest.raises(InputError, match=r"other settings \(shots\)"):
        Results(tmp_path).once("a", {"shots": (16,), "seed": 0}, pytest.fail)
    Results(tmp_path).write([first])
    assert json.loads((tmp_path / "results.json").read_text()) == [first]


@pytest.mark.parametrize(
    ("content", "message"), [("{", "damaged"), ('{"format": 2, "settings": {}, "result": {}}', "newer")]
)
def test_an_unreadable_score_file_is_named(tmp_path, content, message):
    results = Results(tmp_path)
    results.path("a").write_text(content)
    with pytest.raises(InputError, match=rf"a\.json .*{message}"):
        results.find("a", {})
