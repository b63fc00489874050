import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

from prompttrans import InputError, PromptTrans
from prompttrans.cli.main import main
from prompttrans.data.corpus import read_corpus
from prompttrans.data.episodes import EpisodeSampler, EpisodeSettings
from prompttrans.fewshot.translator import Translator
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.training import metatrain as training
from prompttrans.training.episode_loss import CheapLoss, EpisodeLoss
from prompttrans.training.loop import LoopSettings, start_accelerator, train
from prompttrans.training.metatrain import MetatrainRecipe, metatrain
from prompttrans.training.recipe import PACKAGED, read_recipe
from prompttrans.training.run_folder import RunFolder
from prompttrans.training.state_cache import StateCache

RECIPE = """
precision = "fp32"
word_loss = 0.3
mix = [
    {{ mode = "classify", pattern = "compiled", queries = 4 }},
    {{ mode = "generate", pattern = "joint", queries = 2 }},
    {{ mode = "generate", pattern = "compiled", queries = 2 }},
]
episodes = {{ max_support = 6, shots = [3], opaque = 0.3, uneven = 0.3, restyled = 0.3 }}
rates = {{ prompts = 0.01, matrices = 0.001 }}
loop = {{ steps = 20, batches_per_step = 2, warmup_steps = 2, checkpoint_every = 7 }}

[translator]
backbone = "{backbone}"
width = 32
encoder_prompt = 2
translated_prompt = 2
global_prompt = 2
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rng, words = tmp_path_factory.mktemp("tasks"), Random(0), ["card", "order", "money", "parcel"]
    for name, answer in {"sort": lambda text: text.split()[0], "copy": lambda text: text}.items():
        (folder / name).mkdir()
        for split in ("train", "test"):
            texts = [" ".join(rng.choices(words, k=4)) for _ in range(40)]
            (folder / name / f"{split}.tsv").write_text(
                "".join(f"{text}\t{answer(text)}\n" for text in texts)
            )
    return folder


@pytest.fixture(scope="module")
def recipe_path(tmp_path_factory, tiny_backbone_dir):
    path = tmp_path_factory.mktemp("recipe") / "tiny.toml"
    path.write_text(RECIPE.format(backbone=tiny_backbone_dir))
    return path


@pytest.fixture(scope="module")
def recipe(recipe_path):
    return read_recipe(recipe_path, "metatrain", MetatrainRecipe)


@pytest.fixture(scope="module")
def run(tmp_path_factory, recipe, data):
    metatrain(recipe, data, folder := tmp_path_factory.mktemp("run"), "cpu")
    return folder


def weights(folder):
    return torch.load(folder / "checkpoint.pt", weights_only=True)["model"]


def stop_at(step):
    def on_step(report):
        if report.step == step:
            raise KeyboardInterrupt

    return on_step


def test_a_resumed_run_equals_an_unbroken_one(run, recipe, data, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        metatrain(recipe, data, tmp_path, "cpu", stop_at(9))
    reports = []
    metatrain(recipe, data, tmp_path, "cpu", reports.append)
    assert [report.step for report in reports] == list(range(8, 21))
    assert_close(weights(tmp_path), weights(run), atol=0, rtol=0)
    assert (tmp_path / "losses.csv").read_text() == (run / "losses.csv").read_text()


def test_two_processes_equal_one(run, recipe_path, data, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [
        "-m",
        "prompttrans.cli.main",
        "metatrain",
        recipe_path,
        "--data",
        data,
        "-o",
        tmp_path,
        "--device=cpu",
    ]
    subprocess.run(launch + command, check=True, timeout=200)
    assert_close(weights(tmp_path), weights(run), atol=1e-3, rtol=0)


def test_the_translator_learns_and_the_backbone_does_not(
    recipe, data, tmp_path, monkeypatch, tiny_backbone_dir
):
    engines, engine_class = [], training.Engine
    monkeypatch.setattr(training, "Engine", lambda *parts: engines.append(engine_class(*parts)) or engines[0])
    metatrain(recipe, data, tmp_path, "cpu")
    t5, trained = engines[0].t5, engines[0].translator

    original = Checkpoint(tiny_backbone_dir).load()
    for name, weight in original.named_parameters():
        owner, _, matrix = name.partition(".weights.")
        assert torch.equal(
            t5.get_submodule(owner).weights[matrix] if matrix else t5.get_parameter(name), weight
        )
    ids = torch.tensor([[5, 6, 7, 1]])
    assert_close(t5(ids, ids), original(ids, ids))  # The packed copies, which cannot be read back.

    torch.manual_seed(recipe.loop.seed)
    start = Translator.untrained(recipe.translator, t5, engines[0].tokenizer)
    assert [
        name for name, weight in trained.named_parameters() if torch.equal(weight, start.get_parameter(name))
    ] == []


@pytest.fixture(scope="module")
def late_recipe(recipe):
    stated = recipe.model_dump()
    stated["translator"]["late"], stated["cheap"] = {"layers": 1}, {"loop": {"steps": 5}, "max_support": 12}
    return MetatrainRecipe.model_validate(stated | {"mix": stated["mix"][:1]})


def test_both_stages_resume_exactly_even_if_the_cached_states_are_gone(late_recipe, data, tmp_path):
    metatrain(late_recipe, data, tmp_path / "unbroken", "cpu")
    with pytest.raises(KeyboardInterrupt):
        metatrain(late_recipe, data, tmp_path / "broken", "cpu", stop_at(9))
    shutil.rmtree(tmp_path / "broken" / "states")
    metatrain(late_recipe, data, tmp_path / "broken", "cpu")
    assert_close(weights(tmp_path / "broken"), weights(tmp_path / "unbroken"), atol=0, rtol=0)
    assert weights(tmp_path / "broken")["translator.classes.up"].any()


def test_cached_states_give_the_loss_of_fresh_ones(late_recipe, data, tmp_path, make_translator):
    folder = make_translator(
        tmp_path, Path(late_recipe.translator.backbone), late={"layers": 1}, translated_prompt=0
    )
    engine = PromptTrans.load(folder, "fp32").engine
    # All the classes are drawn, so the episode's cue is the one that the cheap stage cached.
    sampler = EpisodeSampler(list(read_corpus(data).values()), EpisodeSettings())
    seed = next(
        s for s in range(99) if len(dict(map(reversed, sampler.classification(Random(s), 4).support))) == 4
    )
    cache = StateCache(engine, sampler.classes, tmp_path / "states", "tiny")
    plain, cached = (EpisodeLoss(engine, sampler, late_recipe.mix, 0, own) for own in (None, cache))
    for objective in (cached, CheapLoss(engine, sampler, 4, cache)):
        assert_close(objective(0, Random(seed)), plain(0, Random(seed)), atol=1e-4, rtol=0)
    assert len(list((tmp_path / "states").iterdir())) == 2


def test_a_run_starts_from_another_translators_weights(run, late_recipe, data, tmp_path):
    metatrain(late_recipe, data, tmp_path, "cpu", start=str(run))
    assert_close(weights(tmp_path)["translator.joint_prompt"], weights(run)["translator.joint_prompt"])
    with pytest.raises(InputError, match="another backbone"):
        metatrain(late_recipe, data, tmp_path / "other", "cpu", start="base")


def test_only_the_parts_to_retrain_change_and_they_start_from_nothing(
    run, recipe, late_recipe, data, tmp_path
):
    def retrain(parts, mix):
        rates = recipe.rates.model_copy(update={"scalars": 0.0})
        own = late_recipe.model_copy(update={"retrain": parts, "rates": rates, "mix": mix})
        metatrain(own, data, tmp_path / parts[0], "cpu", start=str(run))
        return weights(tmp_path / parts[0])

    before, after = load_file(run / "translator.safetensors"), retrain(["generate"], recipe.mix[2:])
    changed = {name for name in before if not torch.equal(before[name].float(), after[f"translator.{name}"])}
    assert {name.partition(".")[0] for name in changed} == {"generate"}
    assert after["translator.generate.encoder_gate.head"].unique().tolist() == [-3]
    with pytest.raises(InputError, match="retrain names depe"):
        retrain(["depe"], recipe.mix)
    with pytest.raises(InputError, match="generate episodes in the joint pattern use no part"):
        retrain(["pooler"], recipe.mix[1:2])


def test_a_run_is_a_model(run, data, capsys):
    assert (
        PromptTrans.load(run)
        .compile([("my card", "a"), ("an order", "b")])
        .predict(["my card"])[0]
        .prediction
        == "a"
    )
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", "--model", str(run), "--data", str(data), "--rows", "8"])
    lines = [line.split("\t")[:2] for line in capsys.readouterr().out.splitlines()]
    assert lines == [["copy", "EM"], ["sort", "Classification-F1"], ["mean of 2", ""]]


def test_another_recipe_cannot_take_over_a_run(run, recipe, data):
    with pytest.raises(InputError, match="another recipe"):
        metatrain(recipe.model_copy(update={"word_loss": 1.0}), data, run, "cpu")


def test_a_saved_translator_is_not_overwritten(tiny_model, recipe, data, tmp_path):
    tiny_model.save(tmp_path)
    with pytest.raises(InputError, match="no run to resume"):
        metatrain(recipe, data, tmp_path, "cpu")


def test_excluded_tasks_are_not_drawn(recipe, data, tmp_path):
    with pytest.raises(InputError, match="No classification task"):
        metatrain(recipe.model_copy(update={"exclude": ["sort"]}), data, tmp_path, "cpu")


class Noisy(nn.Module):
    def __init__(self, diverge_at=None):
        super().__init__()
        self.weight, self.diverge_at = nn.Parameter(torch.ones(8)), diverge_at

    def forward(self, step, rng):
        loss = (nn.functional.dropout(self.weight) - rng.random() / 10).square().mean()
        return loss * torch.nan if step == self.diverge_at else loss


def fit(objective, folder):
    settings, optimizer = (
        LoopSettings(steps=20, checkpoint_every=7),
        torch.optim.Adam(objective.parameters(), 0.1),
    )
    train(start_accelerator("cpu"), objective, optimizer, settings, RunFolder(folder, "noisy"), lambda: None)
    return objective.weight


def test_a_diverged_run_stops_and_resumes_exactly_with_dropout(tmp_path):
    with pytest.raises(InputError, match="diverged at step 10"):
        fit(Noisy(diverge_at=9), tmp_path / "broken")
    unbroken = fit(Noisy(), tmp_path / "unbroken")
    assert torch.equal(fit(Noisy(), tmp_path / "broken"), unbroken)
    assert unbroken.abs().mean() < 0.5


@pytest.mark.parametrize("path", sorted((PACKAGED / "metatrain").glob("*.toml")), ids=lambda path: path.stem)
def test_packaged_recipes_load(path):
    assert read_recipe(path.stem, "metatrain", MetatrainRecipe).translator.backbone.startswith("google")


def test_a_recipe_extends_a_packaged_one(tmp_path):
    (path := tmp_path / "mine.toml").write_text('extends = "small"\nloop = { steps = 3 }')
    mine, base = (read_recipe(name, "metatrain", MetatrainRecipe) for name in (path, "base"))
    assert (mine.loop.steps, mine.loop.batches_per_step) == (3, base.loop.batches_per_step)
    assert (mine.translator.backbone, mine.exclude) == ("google/flan-t5-small", base.exclude)
    path.write_text(f'extends = "{path.as_posix()}"')
    with pytest.raises(InputError, match="It can extend one of: base"):
        read_recipe(path, "metatrain", MetatrainRecipe)


def test_an_unknown_key_suggests_the_nearest(recipe_path, tmp_path):
    (typo := tmp_path / "typo.toml").write_text(recipe_path.read_text().replace("warmup_steps", "warmup"))
    with pytest.raises(InputError, match=r"loop\.warmup is not a setting\. The nearest is warmup_steps"):
        read_recipe(typo, "metatrain", MetatrainRecipe)
