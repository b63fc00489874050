"""The embedder, and its teaching. The teacher here counts words."""

import sys
from random import Random
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from prompttrans import InputError, PromptTrans
from prompttrans.fewshot.engine import Row
from prompttrans.training.distil import fit_width
from prompttrans.training.metatrain import MetatrainRecipe, metatrain

WORDS = ["card", "order", "money", "parcel", "refund", "login", "password", "shipping"]


class WordCounter(torch.nn.Module):
    def __init__(self, name, device):
        super().__init__()
        if name != "counter":
            raise OSError("no such model")

    def encode(self, texts, **options):
        return torch.tensor([[text.split().count(word) for word in WORDS] for text in texts]).float()


def sentences(rng, count):
    return [" ".join(rng.choices(WORDS, k=4)) for _ in range(count)]


@pytest.fixture
def teach(tmp_path, monkeypatch, tiny_backbone_dir):
    monkeypatch.setitem(
        sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=WordCounter)
    )
    (tmp_path / "tasks" / "sort").mkdir(parents=True)
    rows = [f"{text}\t{text.split()[0]}\n" for text in sentences(Random(0), 60)]
    (tmp_path / "tasks" / "sort" / "train.tsv").write_text("".join(rows))
    (tmp_path / "prose.txt").write_text("\n".join(sentences(Random(1), 300)))

    def run(teacher):
        sizes = {"width": 32, "encoder_prompt": 0, "translated_prompt": 2, "global_prompt": 2}
        recipe = MetatrainRecipe(
            precision="fp32",
            translator={"backbone": str(tiny_backbone_dir), "late": {"layers": 1}, "embedder_width": 32}
            | sizes,
            mix=[{"mode": "classify", "pattern": "compiled", "queries": 4, "tasks": 2}],
            rates={"prompts": 0.01, "matrices": 0.001},
            distil={
                "teacher": teacher,
                "texts": 600,
                "batch_texts": 32,
                "rate": 0.02,
                "loop": {"steps": 100},
            },
            loop={"steps": 2},
        )
        metatrain(recipe, tmp_path / "tasks", tmp_path / "run", "cpu", text=tmp_path / "prose.txt")
        return PromptTrans.load(tmp_path / "run", "fp32")

    return run


def embeddings(model, texts):
    engine = model.engine
    prompt = model.compile([("my card", "card"), ("a parcel", "order")], mode="classify").solver.prompt
    return engine.evidence([Row(prompt, ids) for ids in engine.tokenize(texts, 99)])[prompt].features[:, -1]


def test_the_embedder_learns_the_teachers_similarities_on_new_texts(teach):
    texts = sentences(Random(2), 40)
    found = embeddings(teach("counter"), texts)
    wanted = fit_width(WordCounter("counter", "cpu").encode(texts), 64, Random(0))
    pairs = torch.triu_indices(40, 40, 1).unbind()
    assert torch.corrcoef(torch.stack([(x @ x.T)[pairs] for x in (found, wanted)]))[0, 1] > 0.9


def test_a_missing_teacher_is_named(teach):
    with pytest.raises(InputError, match="Cannot load the teacher nobody"):
        teach("nobody")


def test_a_rows_embedding_does_not_depend_on_its_neighbours(tiny_model):
    texts = ["my card is not the order", "refund", "a parcel"]
    assert_close(embeddings(tiny_model, texts), torch.cat([embeddings(tiny_model, [text]) for text in texts]))


@pytest.mark.parametrize("width", [6, 10, 16])
def test_targets_keep_the_teachers_cosines(width):
    torch.manual_seed(0)
    taught = F.normalize(torch.randn(50, 6) @ torch.randn(6, 10), dim=-1)
    centred, fitted = F.normalize(taught - taught.mean(0), dim=-1), fit_width(taught, width, Random(0))
    assert fitted.shape == (50, width)
    assert_close(fitted @ fitted.T, centred @ centred.T, atol=1e-4, rtol=0)
