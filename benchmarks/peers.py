"""The classifiers that people use today, and a record of their scores: SetFit takes an hour to rerun."""

import hashlib
import json
import tempfile
from functools import cache, lru_cache
from pathlib import Path

import torch
from sklearn.linear_model import LogisticRegression

from prompttrans.data.metrics import score
from prompttrans.storage import atomic_path
from prompttrans.t5.kernels import has_bf16

SCORES = Path(__file__).with_name("peer_scores.json")
ENCODERS = {
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
}
PEERS = [*ENCODERS, "setfit"]
STRENGTHS = (1, 10, 100, 1000)  # of the logistic regression
# As in the SetFit paper, but for the cap.
SETFIT = {"num_iterations": 20, "batch_size": 16, "body_learning_rate": 2e-5, "max_length": 256}
SETFIT_STEPS = 120


@cache
def sentence_encoder(name):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(ENCODERS[name], device="cpu")


@lru_cache(maxsize=1)
def known_embeddings(encoder):
    return {}


def embed(encoder, texts):
    """Seeds and numbers of examples share most of their texts."""
    known = known_embeddings(encoder)
    new = [text for text in texts if text not in known]
    with fast_floats():
        known.update(zip(new, encoder.encode(new), strict=True))
    return [known[text] for text in texts]


def fast_floats(cache=False):
    """In training, a `cache` would keep the weights of the first step."""
    return torch.autocast("cpu", enabled=has_bf16(torch.device("cpu")), cache_enabled=cache)


def train_setfit(examples):
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    texts, labels = zip(*examples, strict=True)
    classes = sorted(set(labels))
    rows = Dataset.from_dict({"text": texts, "label": [classes.index(label) for label in labels]})
    steps = min(SETFIT_STEPS, 2 * SETFIT["num_iterations"] * len(examples) // SETFIT["batch_size"])
    model = SetFitModel.from_pretrained(ENCODERS["mpnet"], labels=classes, device="cpu")
    with tempfile.TemporaryDirectory() as folder, fast_floats():
        quiet = {"save_strategy": "no", "report_to": "none", "show_progress_bar": False}
        args = TrainingArguments(output_dir=folder, max_steps=steps, **SETFIT, **quiet)
        trainer = Trainer(model=model, args=args, train_dataset=rows)
        trainer.train_embeddings(list(rows["text"]), list(rows["label"]), args=args)
    return model.model_body


def peer_scores(name, task, examples, items):
    """The task's metric at each of `STRENGTHS`, looked up by the hash of the settings and the data."""
    settings = [SETFIT, SETFIT_STEPS] if name == "setfit" else ENCODERS[name]
    data = json.dumps([settings, STRENGTHS, examples, [[item.input, item.outputs] for item in items]])
    key = f"{name} {task.name} {hashlib.sha256(data.encode()).hexdigest()[:12]}"
    if key not in _recorded():
        encoder = train_setfit(examples) if name == "setfit" else sentence_encoder(name)
        texts, labels = zip(*examples, strict=True)
        known, unknown = embed(encoder, texts), embed(encoder, [item.input for item in items])
        heads = [LogisticRegression(C=c, class_weight="balanced", max_iter=1000) for c in STRENGTHS]
        answers = [head.fit(known, labels).predict(unknown).tolist() for head in heads]
        golds = [item.outputs for item in items]
        scores = _recorded() | {key: [round(100 * score(task.metric, own, golds), 2) for own in answers]}
        lines = (f"{json.dumps(key)}: {json.dumps(own)}" for key, own in sorted(scores.items()))
        with atomic_path(SCORES) as path:
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return _recorded()[key]


def _recorded():
    return json.loads(SCORES.read_bytes()) if SCORES.exists() else {}
