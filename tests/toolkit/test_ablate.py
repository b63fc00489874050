import json
import shutil
from contextlib import contextmanager

import pytest

from prompttrans import InputError
from prompttrans.data.t5.tasks import TaskSettings
from prompttrans.experiments.talk.ablate import Ablation
from prompttrans.experiments.talk.variants import AblateRecipe, members_of, talk_tables
from prompttrans.t5.sizes import count_parameters
from prompttrans.training.recipe import check_settings, read_recipe
from prompttrans.training.t5.settings import PretrainRecipe

BENCHMARKS = {"A": [TaskSettings(name="a")], "B": [TaskSettings(name="b")]}


def members(table, recipe="talk"):
    settings = read_recipe(recipe, "ablate", AblateRecipe)
    return [members_of(settings, row, 0, "A", BENCHMARKS) for row in talk_tables()[table].rows]


@pytest.mark.parametrize("recipe", ["tiny", "talk"])
def test_every_row_of_every_table_is_possible_and_distinct(recipe):
    for table in talk_tables():
        rows = members(table, recipe)
        assert len({json.dumps([member.whole() for member in row]) for row in rows}) == len(rows)
        for stage in (row[0].pretrain for row in rows):
            stage.check_objective(100)


def test_rows_have_the_talks_settings():
    assert [row[0].pretrain.text_tokens for row in members("repeats")] == [None, 2**29, 2**27, 2**25, 2**23]
    plain, multi, then_tuned, left_out, supervised = (row[0] for row in members("strategies"))
    assert (multi.pretrain.loop.steps, multi.finetune) == (2**19 + 2**18, None)
    mixed = [[task.name for task in own.pretrain.tasks] for own in (plain, then_tuned, left_out)]
    assert mixed == [[], ["a", "b"], ["b"]]
    assert then_tuned.pretrain.reads_text and not supervised.pretrain.reads_text

    _, _, _, twice, four_times, ensemble, tuned_apart = members("scaling")
    shapes = [list(row[0].pretrain.model.shape().values()) for row in (twice, four_times)]
    assert shapes == [[16, 1024, 4096, 64, 16], [32, 1024, 4096, 64, 16]]
    assert [len({own.pretrain.loop.seed for own in row}) for row in (ensemble, tuned_apart)] == [4, 1]
    assert len({own.finetune.loop.seed for own in tuned_apart}) == 4
    counts = [count_parameters(row[0].pretrain.model.config(32_100)) for row in members("architectures")]
    assert [round(count / 1e6) for count in counts] == [223, 138, 124, 110, 110]
    assert members("final")[2][0].pretrain.loop.steps == 1_000_000


def test_multi_task_rows_read_as_much_of_a_task_as_the_others():
    plain, *mixed = (row[0] for row in members("strategies", "tiny"))
    assert plain.pretrain.input_tokens < plain.finetune.input_tokens
    for member in mixed:
        assert member.pretrain.input_tokens == plain.finetune.input_tokens
        assert member.pretrain.passage_limit == plain.pretrain.passage_limit


def test_the_tiny_study_pretrains_with_the_tiny_recipe():
    assert read_recipe("tiny", "ablate", AblateRecipe).pretrain == read_recipe(
        "tiny", "pretrain", PretrainRecipe
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"custom": [{"name": "a"}, {"name": "a", "steps": 2}]}, "one name"),
        ({"custom": [{"name": "a", "published": [1]}]}, "at least 7"),
        ({"benchmarks": {"A": ["first"], "B": [{"name": "first", "metric": "BLEU"}]}}, "different settings"),
    ],
)
def test_a_study_that_would_mix_things_up_is_refused(text, data, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        Ablation(check_settings(settings, AblateRecipe, "recipe"), text, data, tmp_path)


@pytest.mark.parametrize(
    ("given", "message"), [("test.tsv", "scored on its training"), ("", "no train rows")]
)
def test_a_study_needs_separate_training_rows(text, tmp_path, pretraining, given, message):
    (tmp_path / "test.tsv").write_text("my card\tcard\n")
    with pytest.raises(InputError, match=message):
        Ablation(AblateRecipe(pretrain=pretraining), text, tmp_path / given, tmp_path / "study")


def test_no_score_outlives_the_rows_it_was_trained_on(pretraining, text, data, tmp_path):
    data = shutil.copytree(data, tmp_path / "data")
    recipe = AblateRecipe(
        custom=[{"name": "Mixed", "strategy": "multi-task"}],
        benchmarks={"A": ["first"], "B": ["glue-sst2"]},
        pretrain=pretraining,
        finetune={"output_tokens": 4, "validation_rows": 0, "loop": {"steps": 1}},
    )

    def run():
        Ablation(recipe, text, data, tmp_path, "cpu").run()

    run()
    (data / "glue-sst2/train.tsv").write_text("money\tpositive\n")
    with pytest.raises(InputError, match="rows of glue-sst2"):
        run()
    shutil.rmtree(tmp_path / "scores")
    run()
    assert len(list((tmp_path / "runs").iterdir())) == 2


def test_a_study_shares_runs_resumes_and_reports(pretraining, text, data, tmp_path):
    recipe = AblateRecipe(
        tables=["baseline"],
        custom=[
            {"name": "<same>"},
            {"name": "Two", "members": 2, "one_pretraining": True},
            {"name": "Mixed", "strategy": "multi-task"},
        ],
        benchmarks={"Both": ["first", "glue-sst2"]},
        pretrain=pretraining,
        finetune={
            "batch_tokens": 64,
            "output_tokens": 4,
            "loop": {"steps": 2, "checkpoint_every": 1, "precision": "fp32"},
        },
    )
    steps = []

    @contextmanager
    def watch(description):
        def on_step(report):
            steps.append((description, report.step))
            if len(steps) == 5:
                raise KeyboardInterrupt

        yield on_step

    def study():
        return Ablation(recipe, text, data, tmp_path, "cpu", watch)

    with pytest.raises(KeyboardInterrupt):
        study().run()
    assert "0 of 1" in study().report().read_text()
    study().run()
    study().run()
    # Two steps each for one pre-training and three fine-tunings, and four for the multi-task run.
    assert len(steps) == len(set(steps)) == 12
    page, records = study().report().read_text(), json.loads((tmp_path / "results.json").read_text())
    assert [record["row"] for record in records] == ["Baseline", "No pre-training", "<same>", "Two", "Mixed"]
    assert records[0]["runs"] == records[2]["runs"] == records[3]["runs"][:1]
    assert "&lt;same&gt;" in page
    assert "0 of 1" not in page
    assert "83.3" not in page  # The talk's GLUE score has no place beside other tasks.
