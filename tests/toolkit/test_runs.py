"""Pre-training and fine-tuning from end to end."""

import json
import shutil
import string
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch.testing import assert_close

from prompttrans import InputError, PromptTrans
from prompttrans.cli.main import main
from prompttrans.data.t5.formats import FORMATS
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.config import EOS
from prompttrans.t5.sizes import ModelSettings, count_parameters, new_model
from prompttrans.t5.text_model import TextModel, encode_texts
from prompttrans.t5.tokenizer import Tokenizer
from prompttrans.training.recipe import PACKAGED, read_recipe
from prompttrans.training.t5.finetune import finetune
from prompttrans.training.t5.history import History
from prompttrans.training.t5.pretrain import pretrain
from prompttrans.training.t5.scoring import tasks_to_score
from prompttrans.training.t5.settings import FinetuneRecipe, PretrainRecipe

TWO_PROCESSES = """
import json, sys
from pathlib import Path
from prompttrans.training.t5.pretrain import pretrain
from prompttrans.training.t5.settings import PretrainRecipe

settings, text, data, output = json.loads(sys.argv[1]), *map(Path, sys.argv[2:])
for name, fsdp in [("ddp", False), ("fsdp", True), ("resumed", True)]:
    recipe = PretrainRecipe(**settings, fsdp=fsdp, gradient_checkpointing=name == "resumed")
    pretrain(recipe, text, output / name, data, device="cpu")
"""


def command(*args, status="0"):
    with pytest.raises(SystemExit, match=status):
        main(["t5", *map(str, args)])


def weights(folder):
    return load_file(folder / "model.safetensors")


def break_off(recipe, text, data, folder, step):
    def stop(report):
        if report.step == step:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pretrain(recipe, text, folder, data, device="cpu", on_step=stop)


@pytest.fixture(scope="module")
def recipe(pretraining):
    """With dropout, noise, a mixture, a falling rate and validation."""
    loop = {"steps": 20, "checkpoint_every": 7, "warmup_steps": 4, "batches_per_step": 2, "precision": "fp32"}
    return PretrainRecipe(**pretraining | {"loop": loop, "validation_rows": 4, "mixing": {"equal": True}})


@pytest.fixture(scope="module")
def run(tmp_path_factory, recipe, text, data):
    pretrain(recipe, text, folder := tmp_path_factory.mktemp("run"), data, device="cpu")
    return folder


def test_seven_steps_and_thirteen_equal_twenty(run, recipe, text, data, tmp_path):
    break_off(recipe, text, data, tmp_path, 9)
    reports = []
    pretrain(recipe, text, tmp_path, data, device="cpu", on_step=reports.append)
    assert [report.step for report in reports] == list(range(8, 21))
    assert_close(weights(tmp_path), weights(run), atol=0, rtol=0)
    for name in ("losses.csv", "run.json"):
        assert (tmp_path / name).read_text() == (run / name).read_text()
    assert any(b"validation/first" in path.read_bytes() for path in (run / "logs").iterdir())


def test_ddp_and_fsdp_equal_one_process(recipe, text, data, tmp_path):
    # Wide enough for Adafactor to factor.
    settings = recipe.model_dump(exclude_unset=True)
    settings["model"] |= {"d_model": 128, "d_ff": 128}
    settings["loop"] |= {"steps": 4, "checkpoint_every": 2}
    pretrain(PretrainRecipe(**settings), text, tmp_path / "one", data, device="cpu")
    break_off(PretrainRecipe(**settings), text, data, tmp_path / "resumed", 3)
    (script := tmp_path / "script.py").write_text(TWO_PROCESSES)
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    subprocess.run(
        [*launch, script, json.dumps(settings), text, data, tmp_path],
        check=True,
        timeout=200,
    )
    expected = weights(tmp_path / "one"), torch.load(tmp_path / "one/checkpoint.pt")["model"]
    for name in ("ddp", "fsdp", "resumed"):
        found = weights(tmp_path / name), torch.load(tmp_path / name / "checkpoint.pt")["model"]
        assert_close(found, expected, atol=1e-5, rtol=0)


def test_a_run_loads_in_transformers_and_serves_as_a_backbone(run, make_translator, tmp_path):
    texts = ["my card,  the ｐarcel é "]
    ids = transformers.AutoTokenizer.from_pretrained(run)(texts, return_tensors="pt").input_ids
    assert ids.tolist() == [[*Tokenizer(run).encode(texts)[0], EOS]]
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(run)
    assert_close(theirs(ids, decoder_input_ids=ids).logits, Checkpoint(run).load()(ids, ids))
    task = PromptTrans.load(make_translator(tmp_path, run), "fp32").compile(
        [("my card", "a"), ("the order", "b")]
    )
    assert task.predict(["my card"])[0].prediction == "a"


def test_a_trained_vocabulary_has_t5s_layout(run):
    tokenizer = Tokenizer(run)
    assert tokenizer.sentinels == list(range(tokenizer.size - 1, tokenizer.size - 11, -1))
    assert tokenizer.control == {0, 1, 2, *tokenizer.sentinels}
    assert all(map(tokenizer.spells, string.ascii_letters + string.digits + string.punctuation))


def test_a_small_vocabulary_has_room_for_the_longest_label(run):
    (label,) = encode_texts(Tokenizer(run), ["not_entailment"], 99, escaped=True)
    assert len(label) <= FORMATS["glue-rte"].output_tokens


def test_a_best_checkpoint_alone_knows_its_tasks_prefixes(run, data):
    best = History.read(run).best_model(run, "first")
    assert best != run
    assert tasks_to_score(best, ["first"], data)[0].settings.prefix == "first:"


def test_scoring_the_rows_that_chose_the_checkpoint_is_pointed_out(run, data, capsys):
    for options, warned in ((["--split", "dev"], True), (["--split", "dev", "--last"], False), ([], False)):
        command("evaluate", "--model", run, "--data", data, "--task", "first", *options)
        assert ("flatter" in capsys.readouterr().err) == warned


def test_a_run_refuses_other_dev_rows(run, recipe, text, data, tmp_path):
    shutil.copytree(data, tmp_path, dirs_exist_ok=True)
    pretrain(recipe, text, run, tmp_path, device="cpu")
    (tmp_path / "first/dev.tsv").write_text("my card\tmy\n")
    with pytest.raises(InputError, match="other data"):
        pretrain(recipe, text, run, tmp_path, device="cpu")


@pytest.mark.parametrize("architecture", ["encoder-decoder", "prefix-lm"])
def test_a_users_own_rows_are_learnt_to_the_letter(pretraining, text, tmp_path, capsys, architecture):
    start = PretrainRecipe(**pretraining | {"model": pretraining["model"] | {"architecture": architecture}})
    pretrain(start, text, tmp_path / "start", device="cpu")
    (rows := tmp_path / "rows.csv").write_text("input,target\nmy card,ñ\nthe parcel,order\n")
    (recipe := tmp_path / "recipe.toml").write_text(
        "rate = 0.05\nbatch_tokens = 40\ndropout = 0\nloop.steps = 80"
    )
    command("finetune", recipe, "--model", tmp_path / "start", "--data", rows, "-o", tmp_path / "run")
    command("generate", "--model", tmp_path / "run", "my\ncard", "the parcel")
    command("evaluate", *["--model", tmp_path / "run"] * 2, "--data", rows, "--beams", 2)
    assert capsys.readouterr().out == "ñ\norder\nrows\texact\t100.00\nrows\tF1\t100.00\n"


def test_each_task_keeps_its_best_checkpoint(tmp_path):
    history = History()
    for step, scores in enumerate(
        [{"a": 1, "b": 1}, {"a": 5, "b": 2}, {"a": 3, "b": 7}, {"a": 0, "b": 0}], 1
    ):
        for name in (
            "model.safetensors",
            "config.json",
            "tokenizer.json",
            "tokenizer_config.json",
            "decoding.json",
        ):
            (tmp_path / name).write_text(str(step))
        history.add(tmp_path, step, scores)
    chosen = [History.read(tmp_path).best_model(tmp_path, task) for task in "abc"]
    assert [(folder / "model.safetensors").read_text() for folder in chosen] == ["2", "3", "4"]
    assert sorted((tmp_path / "best").iterdir()) == chosen[:2]


def test_a_stored_history_opens():
    history = History.read(Path(__file__).parents[1] / "stored" / "1")
    assert (history.tasks[0].prefix, history.best_steps()) == ("own:", {"own": 1})


def test_no_model_or_other_run_is_overwritten(run, recipe, text, data, tiny_backbone_dir):
    before = weights(run)
    with pytest.raises(InputError, match="another recipe"):
        pretrain(recipe.model_copy(update={"rate": 0.5}), text, run, data)
    with pytest.raises(InputError, match="no run to resume"):
        finetune(FinetuneRecipe(), run, data, tiny_backbone_dir)
    with pytest.raises(InputError, match="the model to start from"):
        finetune(FinetuneRecipe(), run, data, run)
    with pytest.raises(InputError, match="differ in vocabulary"):
        TextModel([run, tiny_backbone_dir])
    assert_close(weights(run), before, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        ("{ rate = 0.55, span = 1 }", "cannot be kept apart"),
        ("{ rate = 0.5, span = 2 }", "sentinels"),
        ("{ rate = 1 }", "objective.rate"),
    ],
)
def test_impossible_objectives_are_refused_before_any_work(text, tmp_path, capsys, objective, message):
    (recipe := tmp_path / "recipe.toml").write_text(f"objective = {objective}\nvocabulary.size = 128")
    command("pretrain", recipe, "--text", text, "-o", tmp_path / "run", status="2")
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("size", "count"),
    [("small", 60_506_624), ("base", 222_903_552), ("large", 737_668_096), ("11b", 11_307_321_344)],
)
def test_sizes_are_the_released_ones(size, count):
    assert count_parameters(ModelSettings(size=size).config(32_100)) == count


def test_initial_weights_are_t5s():
    found = dict(new_model(ModelSettings(size="tiny", d_kv=16).config(500), 0).named_parameters())
    deviations = {
        "attention.input.weights.q": (128 * 16) ** -0.5,
        "cross_attention.memory.weights.k": 128**-0.5,
        "attention.output.weights.o": 64**-0.5,
        "feed_forward.output.weights.wo": 0.88 * 512**-0.5,  # What truncation at two deviations leaves.
    }
    for name, deviation in deviations.items():
        assert found[f"decoder.blocks.1.{name}"].std().item() == pytest.approx(deviation, rel=0.03)


@pytest.mark.parametrize(("name", "kind"), [("pretrain", PretrainRecipe), ("finetune", FinetuneRecipe)])
def test_packaged_recipes_load(name, kind):
    recipes = {path.stem: read_recipe(path.stem, name, kind) for path in (PACKAGED / name).glob("*.toml")}
    assert recipes.keys() >= {"smoke", "baseline", "final"}
    assert recipes["baseline"].batch_tokens * recipes["baseline"].loop.batches_per_step == 128 * 512
