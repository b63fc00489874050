"""Files as released versions wrote them. Never rewrite these: add a folder for each new version."""

import shutil
from pathlib import Path

import torch

from prompttrans.fewshot.task_file import read_task_file
from prompttrans.fewshot.translator_file import TranslatorFile
from prompttrans.service.store import Store
from prompttrans.t5.config import T5Config
from prompttrans.training.run_folder import RunFolder

STORED = Path(__file__).parent / "stored" / "1"


def test_a_task_file_keeps_its_examples_and_options():
    spec = read_task_file(STORED / "reviews.task").header.spec
    assert spec.examples == (("Awful.", "bad"), ("Loved it.", "good"))
    assert (spec.describe, spec.class_shares) == ("Reviews", {"bad": 0.25, "good": 0.75})


def test_a_translator_loads():
    backbone = T5Config(d_model=64, d_ff=128, d_kv=16, heads=4, gated=True)
    assert TranslatorFile.find(STORED).build(backbone).decoder.prompt.shape == (2, 16)


def test_a_translator_with_a_late_cue_loads():
    backbone = T5Config(d_model=64, d_ff=128, d_kv=16, heads=4, gated=True)
    translator = TranslatorFile.find(STORED.with_name("2")).build(backbone)
    assert (translator.settings.late.layers, float(translator.classes.log_strength)) == (1, -0.5)


def test_a_translator_with_deep_prompts_and_an_embedder_loads():
    backbone = T5Config(d_model=64, d_ff=128, d_kv=16, heads=4, gated=True, encoder_layers=2)
    translator = TranslatorFile.find(STORED.with_name("3")).build(backbone)
    assert translator.deep.weights["down"].shape == (2, 64, 4)
    assert translator.embedder.importance.shape == (16, 1)


def test_a_checkpoint_resumes():
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.AdamW(model.parameters())
    assert RunFolder(STORED, "stored").restore(model, optimizer) == 1
    assert optimizer.state[model.weight]["step"] == 1


def test_the_services_store_opens(tmp_path):
    shutil.copy(STORED / "store.sqlite", tmp_path)
    store = Store(tmp_path)
    assert store.task("reviews")[1] == read_task_file(STORED / "reviews.task").header.spec
    assert (store.sheet("sheet").labels, store.file("sheet")) == ({0: "good"}, b"text\nLoved it.\n")
    store.close()
