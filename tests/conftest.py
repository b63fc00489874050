"""Tiny random models that go through the same code as real ones, offline."""

import string

import pytest
import torch
from hypothesis import settings
from tokenizers import Tokenizer as Pieces
from tokenizers import decoders, models, pre_tokenizers

from prompttrans import PromptTrans
from prompttrans.fewshot.settings import TranslatorSettings
from prompttrans.fewshot.translator import Translator
from prompttrans.fewshot.translator_file import save_translator
from prompttrans.t5.checkpoint import Checkpoint, save_t5
from prompttrans.t5.config import T5Config
from prompttrans.t5.model import T5
from prompttrans.t5.tokenizer import Tokenizer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")
torch.set_num_threads(1)  # Tiny tensors only lose by threads.

WORDS = "the my is a to and not card order money refund login password parcel shipping input output or"


def write_tiny_backbone(folder, seed=0):
    """Like T5's, its vocabulary lacks `{`, `<` and other scripts, and holds its control tokens as pieces."""
    control = ["<pad>", "</s>", "<unk>", "<extra_id_0>"]
    characters = "▁" + string.ascii_letters + string.digits + "!\"#$%&'()*+,-./:;=>?@[]_|"
    vocabulary = [(piece, 0.0) for piece in control]
    vocabulary += [(f"▁{word}", -1.0) for word in WORDS.split()] + [(c, -5.0) for c in characters]
    pieces = Pieces(models.Unigram(vocabulary, unk_id=2))
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    pieces.add_special_tokens(control)

    torch.manual_seed(seed)
    sizes = {"d_model": 64, "d_ff": 128, "d_kv": 16, "heads": 4, "encoder_layers": 2, "decoder_layers": 2}
    save_t5(T5(T5Config(vocab_size=128, gated=True, tied=False, scaled=False, **sizes)), folder)
    pieces.save(str(folder / "tokenizer.json"))
    return folder


def write_tiny_translator(folder, backbone_dir, seed=0, **overrides):
    backbone = Checkpoint(backbone_dir)
    sizes = {"width": 32, "encoder_prompt": 2, "translated_prompt": 2, "global_prompt": 3}
    chosen = TranslatorSettings(
        backbone=str(backbone_dir), **sizes | {"classify_layout": "replace-input"} | overrides
    )
    torch.manual_seed(seed)
    translator = Translator.untrained(chosen, backbone.load(), Tokenizer(backbone_dir))
    save_translator(translator, backbone.fingerprint(), folder)
    return folder


@pytest.fixture(scope="session")
def make_backbone():
    return write_tiny_backbone


@pytest.fixture(scope="session")
def make_translator():
    return write_tiny_translator


@pytest.fixture(scope="session")
def tiny_backbone_dir(tmp_path_factory):
    return write_tiny_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def tiny_model_dir(tmp_path_factory, tiny_backbone_dir):
    parts = {"late": {"layers": 1}, "deep": {"rank": 4}, "embedder_width": 16, "generate_pattern": "compiled"}
    return write_tiny_translator(tmp_path_factory.mktemp("translator"), tiny_backbone_dir, **parts)


@pytest.fixture(scope="session")
def tiny_model(tiny_model_dir):
    return PromptTrans.load(tiny_model_dir, precision="fp32")


@pytest.fixture(scope="session")
def base():
    """The shipped model, for tests marked `hub`."""
    return PromptTrans.load("base")


@pytest.fixture(params=["cpu", *["cuda"] * torch.cuda.is_available()])
def device(request):
    return request.param
