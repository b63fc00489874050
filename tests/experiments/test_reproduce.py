"""`reproduce` from end to end, on a tiny model and a small folder of tasks."""

import json
import shutil
import subprocess
import sys
import weakref
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator
from torch.testing import assert_close

from prompttrans.cli.main import main
from prompttrans.data.crossfit import crossfit_tasks
from prompttrans.experiments import intervals
from prompttrans.experiments.paper import methods
from prompttrans.experiments.paper.plan import plan_runs
from prompttrans.experiments.paper.recipe import ReproduceRecipe
from prompttrans.experiments.paper.reproduce import reproduce
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.training import metatrain
from prompttrans.training.recipe import PACKAGED, read_recipe

RECIPE = """
backbone = "{backbone}"
precision = "fp32"
training = {{ batch = 2, warmup_steps = 1, checkpoint_every = 1 }}
lengths = {{ output = 3 }}

[[settings]]
partition = "{folder}/split.json"
shots = 4
epochs = 3
support_sets = 2
queries = 2
variants = [{{ global_prompt = 0, encoder_prompt = 0 }}, {{ layout = "replace-input" }}]
permute = true
support_sizes = [1]

[methods]
prompttrans = {{ global_prompt = 3, translated_prompt = 2, encoder_prompt = 2, prompt_rate = 0.01 }}
metaicl-finetune = {{ rate = 1e-3, checkpoint_gradients = true }}
metaicl-pt = {{ global_prompt = 5, prompt_rate = 0.01 }}
inf-ft = {{ steps = 1 }}
off-the-shelf = {{}}
"""
TRAINED = ["prompttrans", "metaicl-finetune", "metaicl-pt"]
OWN_METHOD = """
from prompttrans.experiments.paper.method import Method, Solver

class SameFirstWord(Method):
    meta_trained = True

    def prepare(self, bench):
        def answer(question):
            known = {text.split()[0]: output for text, output in question.support}
            return [known.get(query.split()[0], "") for query in question.queries]

        return Solver(answer)
"""


@pytest.fixture(scope="module", autouse=True)
def few_resamples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(intervals, "RESAMPLES", 50)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_backbone_dir):
    folder = tmp_path_factory.mktemp("paper")
    (folder / "tasks").mkdir()
    for name in ("a", "b", "ag_news", "d&e"):
        rows = [f"{('card', 'parcel')[i % 2]} {name} {i}\t{('money', 'order')[i % 2]}\n" for i in range(48)]
        (folder / "tasks" / f"{name}.tsv").write_text("".join(rows))
    (folder / "tasks" / "manifest.json").write_text('[{"name": "d&e", "family": "b"}]')
    (folder / "split.json").write_text('{"train": ["a", "b"], "test": ["ag_news", "d&e", "absent"]}')
    (folder / "recipe.toml").write_text(RECIPE.format(backbone=tiny_backbone_dir, folder=folder))
    return folder


def arguments(folder, output, *more, recipe=None):
    command = ["reproduce", recipe or folder / "recipe.toml", "--data", folder / "tasks", "-o", output]
    return [*map(str, command), "--device=cpu", *more]


def run(*args, **options):
    with pytest.raises(SystemExit) as stopped:
        main(arguments(*args, **options))
    return stopped.value.code


def edited(folder, tmp_path, old, new):
    (path := tmp_path / "edited.toml").write_text((folder / "recipe.toml").read_text().replace(old, new))
    return path


def records(output):
    return json.loads((output / "results.json").read_text())


def checkpoint(output, row):
    return torch.load(output / "runs" / f"{row}.split.4-shot" / "checkpoint.pt", weights_only=True)


def predictions(output):
    return {
        p.name: json.loads(p.read_text())["result"]["predictions"] for p in output.glob("runs/*/scores/*")
    }


@pytest.fixture(scope="module")
def done(folder):
    assert run(folder, folder / "out") == 0
    return folder / "out"


def test_every_method_and_study_has_a_record_and_missing_tasks_are_named(done):
    found = records(done)
    assert {record["method"] for record in found} == {*TRAINED, "inf-ft", "off-the-shelf"}
    assert all(record.keys() >= {"backbone", "shots", "avg", "wgmrg"} for record in found)
    assert len(found) == 5 + 2 + 3 * 2
    assert {record["method"] for record in found if record["permuted"]} == set(TRAINED)
    assert {(record["queries"], *record["missing_test_tasks"]) for record in found} == {(8, "absent")}
    assert next(r["tuned_parameters"] for r in found if r["method"] == "metaicl-pt") == 5 * 64
    page = (done / "report.html").read_text("utf-8")
    assert "only 2 of 3 tasks" in page and "test tasks of split: absent" in page and "37.7 (+0.0%)" in page
    assert "share source text with training tasks: d&amp;e." in page
    assert {checkpoint(done, row)["step"] for row in TRAINED} == {3}


def test_a_model_is_freed_before_the_next_is_loaded(folder, tmp_path, monkeypatch):
    loaded, load = weakref.WeakSet(), Checkpoint.load

    def load_alone(*args, **options):
        assert not loaded
        loaded.add(model := load(*args, **options))
        return model

    monkeypatch.setattr(Checkpoint, "load", load_alone)
    assert run(folder, tmp_path, "--method=metaicl-pt", "--method=off-the-shelf") == 0
    assert len(records(tmp_path)) == 4


def test_scores_outlast_an_option_that_only_saves_memory(folder, done, tmp_path):
    shutil.copytree(done / "scores", tmp_path / "scores")
    recipe = edited(folder, tmp_path, ", checkpoint_gradients = true", "")
    assert run(folder, tmp_path, recipe=recipe) == 0
    assert records(tmp_path) == records(done) and not (tmp_path / "runs").exists()


def test_new_weights_in_the_backbones_folder_are_noticed(
    folder, tiny_backbone_dir, make_backbone, tmp_path, capsys
):
    backbone = shutil.copytree(tiny_backbone_dir, tmp_path / "t5")
    recipe = edited(folder, tmp_path, str(tiny_backbone_dir), str(backbone))
    assert run(folder, tmp_path, "--method=off-the-shelf", recipe=recipe) == 0
    make_backbone(backbone, seed=1)
    assert run(folder, tmp_path, "--method=off-the-shelf", recipe=recipe) == 2
    assert "other settings (backbone_weights)" in capsys.readouterr().err


def test_a_batch_that_the_processes_cannot_share_is_refused(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Accelerator, "num_processes", 3)
    assert run(folder, tmp_path, "--method=metaicl-pt") == 2
    assert "training.batch to a multiple of the 3 processes" in capsys.readouterr().err


def test_the_score_files_alone_rebuild_the_report(folder, done, tmp_path):
    shutil.copytree(done / "scores", tmp_path / "scores")
    assert run(folder, tmp_path) == 0
    assert not (tmp_path / "runs").exists()
    for name in ("results.json", "report.html"):
        assert (tmp_path / name).read_bytes() == (done / name).read_bytes()


def test_a_run_stopped_again_and_again_equals_an_unbroken_one(folder, done, tmp_path):
    recipe = read_recipe(folder / "recipe.toml", "reproduce", ReproduceRecipe)
    stops = {("Training metaicl-finetune", 2), ("Scoring metaicl-finetune", 1), ("Scoring inf-ft", 1)}

    def progress(title, total):
        reached = 0

        def advance(count):
            nonlocal reached
            reached += count
            if (place := (title.partition(".")[0], reached)) in stops:
                stops.remove(place)
                raise KeyboardInterrupt

        return nullcontext(advance)

    only = ["metaicl-finetune", "inf-ft"]
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            reproduce(recipe, folder / "tasks", tmp_path, only, "cpu", progress)
    assert {record["method"] for record in reproduce(recipe, folder / "tasks", tmp_path, only, "cpu")} == {
        *only
    }
    assert_close(checkpoint(tmp_path, only[0])["model"], checkpoint(done, only[0])["model"], atol=0, rtol=0)
    assert len(predictions(tmp_path)) == 8 and predictions(tmp_path).items() <= predictions(done).items()


def test_two_processes_equal_one(folder, done, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    subprocess.run(
        [*launch, "-m", "prompttrans.cli.main", *arguments(folder, tmp_path)], check=True, timeout=200
    )
    for row in TRAINED:  # Three steps move a weight by up to 3e-3.
        assert_close(checkpoint(tmp_path, row)["model"], checkpoint(done, row)["model"], atol=5e-5, rtol=0)
    assert predictions(tmp_path) == predictions(done)


def test_a_method_in_one_file_is_scored_and_permuting_breaks_it(folder, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_METHOD)
    row = f'prompttrans = {{ method = "{tmp_path}/mine.py" }}\n'
    setting = '{partition = "auto", shots = 12, epochs = 1, support_sets = 9, permute = true}'
    (recipe := tmp_path / "mine.toml").write_text(
        f'backbone = "none"\nsettings = [{setting}]\n[methods]\n{row}'
    )
    assert run(folder, tmp_path, recipe=recipe) == 0
    plain, permuted = records(tmp_path)
    assert (plain["method"], plain["partition"], plain["avg"], plain["wgmrg"]) == ("mine", "held-out", 100, 0)
    assert permuted["avg"] < 90 and permuted["wgmrg"] == pytest.approx(permuted["avg"] - 100)
    (tmp_path / "mine.py").write_text(OWN_METHOD + "# edited")
    assert run(folder, tmp_path, recipe=recipe) == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(Method):", "(Method)", "mine.py, line 4"),
        ("import Method", "import Methid", "cannot import name 'Methid'"),
        ('known.get(query.split()[0], "")', "None", "one string for each"),
        ("in question.queries]", "in []]", "one string for each"),
        (
            "meta_trained = True\n\n    def prepare(self, bench):",
            "def prepare(self, bench):\n        bench.meta_train(None, [], None)",
            "meta_trained = True",
        ),
    ],
)
def test_a_mistake_in_a_methods_file_is_named(folder, tmp_path, capsys, old, new, message):
    (tmp_path / "mine.py").write_text(OWN_METHOD.replace(old, new))
    recipe = edited(folder, tmp_path, "off-the-shelf = {}", f'mine.method = "{tmp_path}/mine.py"')
    assert run(folder, tmp_path, "--method=mine", recipe=recipe) == 2
    assert message in capsys.readouterr().err


def test_the_report_says_what_flatters_or_thins_a_score(tmp_path):
    (data := tmp_path / "tasks").mkdir()
    for name in ("emotion", "superglue-cb"):
        (data / f"{name}.tsv").write_text("".join(f"{i}\t{i}\n" for i in range(32)))
    pages = {}
    for name in ("cpu", "compiled"):
        reproduce(read_recipe(name, "reproduce", ReproduceRecipe), data, tmp_path / name, [], "cpu")
        pages[name] = (tmp_path / name / "report.html").read_text("utf-8")
    assert "fewer than 50 queries: superglue-cb." in pages["cpu"]
    for note in ("SuperGLUE, the source of these test tasks: superglue-cb.", "steps of 8 episodes"):
        assert note in pages["cpu"] and note not in pages["compiled"]


def test_several_settings_share_a_report_and_small_tasks_are_named(folder, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_METHOD)
    settings = [
        f'{{partition = "auto", shots = {shots}, epochs = 1, support_sets = 2}}' for shots in (12, 30)
    ]
    (recipe := tmp_path / "mine.toml").write_text(
        f'backbone = "none"\nallow_small_tasks = true\nsettings = [{", ".join(settings)}]\n'
        f'methods.mine.method = "{tmp_path}/mine.py"'
    )
    assert run(folder, tmp_path, "--report-only", recipe=recipe) == 0 and records(tmp_path) == []
    assert run(folder, tmp_path, recipe=recipe) == 0
    assert [(r["shots"], r["avg"], r["wgmrg"]) for r in records(tmp_path)] == [
        (12, 100, None),
        (30, 100, None),
    ]
    assert "fewer than 30 examples" in (tmp_path / "report.html").read_text("utf-8")


def test_the_compiled_row_trains_on_the_partitions_training_tasks_only(folder, tmp_path, monkeypatch):
    seen, sampler = [], metatrain.EpisodeSampler
    monkeypatch.setattr(
        metatrain, "EpisodeSampler", lambda tasks, *rest: seen.extend(tasks) or sampler(tasks, *rest)
    )
    (tiny := tmp_path / "tiny.toml").write_text(
        'extends = "smoke"\ntranslator.late.layers = 1\ncheap.loop.steps = 1\nexclude_too = ["a"]'
    )
    recipe = edited(folder, tmp_path, "off-the-shelf = {}", f'compiled = {{ recipe = "{tiny}", steps = 2 }}')
    assert run(folder, tmp_path, "--method=compiled", recipe=recipe) == 0
    assert {task.name for task in seen} == {"a", "b"}
    assert {answer for own in predictions(tmp_path).values() for answer in own} == {"money", "order"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("support_sets", "suport_sets", "The nearest is support_sets"),
        ("{ steps", "{ stepz", "methods.inf-ft: stepz is not a setting. The nearest is steps"),
        ("layout =", "layot =", "The nearest is layout"),
        ("inf-ft =", "inf-tf =", "no method inf-tf"),
        ("shots = 4", "shots = 40", "needs 40"),
        ("split.json", "nowhere.json", "no partition"),
        ("queries = 2", "queries = 3", "other settings (queries)"),
    ],
)
def test_a_bad_recipe_is_refused_before_anything_runs(folder, done, tmp_path, capsys, old, new, message):
    assert run(folder, done, recipe=edited(folder, tmp_path, old, new)) == 2
    assert message in capsys.readouterr().err


def test_a_diverged_run_stops_and_keeps_a_good_checkpoint(folder, tmp_path, capsys):
    recipe = edited(folder, tmp_path, "{ rate = 1e-3,", "{ rate = 1e30,")
    assert run(folder, tmp_path, "--method=metaicl-finetune", recipe=recipe) == 2
    assert "diverged" in capsys.readouterr().err
    assert all(
        weight.isfinite().all() for weight in checkpoint(tmp_path, "metaicl-finetune")["model"].values()
    )


def test_the_packaged_recipes_plan_every_method_and_the_papers_steps(tmp_path):
    for name in crossfit_tasks():
        (tmp_path / f"{name}.tsv").write_text("".join(f"{i}\t{i}\n" for i in range(32)))
    plans = {
        path.stem: plan_runs(read_recipe(path.stem, "reproduce", ReproduceRecipe), tmp_path)
        for path in (PACKAGED / "reproduce").glob("*.toml")
    }
    packaged = {path.stem.replace("_", "-") for path in Path(methods.__file__).parent.glob("[a-z]*.py")}
    assert {run.method_name for runs in plans.values() for run in runs} == packaged
    paper = [run for run in plans["paper"] if run.row == "prompttrans" and not run.variant]
    assert [run.column.steps for run in paper] == [6000, 3000, 2250, 1125, 2250, 1125]
    assert {len(run.column.test) * run.column.setting.support_sets for run in paper} == {2000}
    assert len({run.name for run in plans["paper"] if run.row == "inf-ft"}) == 4
