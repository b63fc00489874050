"""Reading and writing T5 checkpoints in the safetensors layout of `transformers`."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from prompttrans.errors import InputError
from prompttrans.hub import locate
from prompttrans.storage import atomic_path
from prompttrans.t5.config import T5Config
from prompttrans.t5.hollow import hollow
from prompttrans.t5.model import T5
from prompttrans.t5.process import tune_process
from prompttrans.t5.projection import FrozenProjection, Precision, Projection

_FILES = ("config.json", "tokenizer.json", "model*.safetensors", "model.safetensors.index.json")
# The decoder's other products, and the head, meet outliers that int8 cannot hold.
_TOLERATES_INT8 = re.compile(r"^encoder|memory$|feed_forward\.input$")
_RENAMES = (
    (r"^embedding$", "shared.weight"),
    (r"^head\.weights\.lm_head$", "lm_head.weight"),
    (r"^(\w+)\.norm", r"\1.final_layer_norm"),
    (r"position_bias", "block.0.layer.0.SelfAttention.relative_attention_bias"),
    (r"\.attention", ".layer.0.SelfAttention"),
    (r"\.cross_attention", ".layer.1.EncDecAttention"),
    (r"^(encoder.*)feed_forward", r"\1layer.1.DenseReluDense"),
    (r"^(decoder.*)feed_forward", r"\1layer.2.DenseReluDense"),
    (r"\w+\.norm", "layer_norm"),
    (r"\w+\.weights\.(\w+)", r"\1.weight"),
    (r"blocks", "block"),
)


def hub_name(name: str) -> str:
    """
    >>> hub_name("decoder.blocks.3.cross_attention.memory.weights.k")
    'decoder.block.3.layer.1.EncDecAttention.k.weight'
    """
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _shards(folder: Path) -> list[Path]:
    index = folder / "model.safetensors.index.json"
    names = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else ["model.safetensors"]
    return [folder / name for name in sorted(set(names))]


def _is_whole(folder: Path) -> bool:
    return all(
        path.exists() for path in [folder / "config.json", folder / "tokenizer.json", *_shards(folder)]
    )


class Checkpoint:
    """A T5 on disk, given by folder or by Hub name."""

    def __init__(self, name: str | Path, single_stack: bool = False):
        """`single_stack` says that the caller can do without an encoder."""
        self.folder = locate(name, _FILES, _is_whole)
        try:
            config = json.loads((self.folder / "config.json").read_bytes())
            self._files = {key: path for path in _shards(self.folder) for key in safe_open(path, "pt").keys()}  # noqa: SIM118
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(
                f"{name} is not a whole T5 checkpoint ({error}). It needs config.json and model.safetensors; "
                f"if it was downloaded, delete {self.folder} to fetch it again."
            ) from error
        self.config = T5Config.from_hub(config, tied="lm_head.weight" not in self._files)
        if self.config.single_stack and not single_stack:
            raise InputError(f"{name} is a {self.config.architecture}. Use an encoder-decoder checkpoint.")
        # `transformers` keeps the word, but trains the stacks apart.
        if self.config.architecture == "shared":
            pair = (
                self.read(f"{stack}.blocks.0.attention.input.weights.q") for stack in ("encoder", "decoder")
            )
            if not torch.equal(*pair):
                self.config = replace(self.config, architecture="encoder-decoder")

    def read(self, name: str) -> Tensor:
        key = hub_name(name)
        if key == "lm_head.weight" and self.config.tied:
            key = "shared.weight"
        if key not in self._files:
            raise InputError(f"{self.folder} lacks the tensor {key}. Use a whole encoder-decoder checkpoint.")
        # Opened anew each time, so that pages already read leave the process's memory.
        with safe_open(self._files[key], "pt") as file:
            return file.get_tensor(key).float()

    def fingerprint(self) -> str:
        """Tells backbones apart by a row of every tensor, without reading a gigabyte."""
        digest = hashlib.sha256()
        for path in _shards(self.folder):
            with safe_open(path, "pt") as file:
                for key in sorted(file.keys()):
                    digest.update(file.get_slice(key)[:1].float().numpy().tobytes())
        return digest.hexdigest()[:16]

    def load(
        self, precision: Precision | None = None, backward: bool = False, dropout: float | None = None
    ) -> T5:
        """A trainable fp32 model or, given a precision, a frozen and much faster one.

        With `backward`, gradients can pass through the frozen model to its inputs.
        `dropout` replaces the checkpoint's own rate.
        """
        with hollow():
            model = T5(self.config if dropout is None else replace(self.config, dropout=dropout))
        if precision is None:
            weights = {name: self.read(name).clone() for name in model.state_dict()}
            model.load_state_dict(weights, assign=True)
            model.tie()
            return model.eval()

        tune_process()
        for path, module in list(model.named_modules()):
            if isinstance(module, Projection):
                weights = {name: self.read(f"{path}.weights.{name}") for name in module.weights}
                model.set_submodule(path, self._freeze(path, weights, precision, backward))
        weights = {
            name: self.read(name).to(
                precision.device, precision.dtype if name == "embedding" else None, copy=True
            )
            for name in model.state_dict()
        }
        model.load_state_dict(weights, assign=True)
        model.dtype = precision.dtype
        return model.requires_grad_(False).eval()

    def _freeze(
        self, path: str, weights: Mapping[str, Tensor], precision: Precision, backward: bool
    ) -> FrozenProjection:
        int8 = precision.name == "int8" and self.config.architecture == "encoder-decoder"
        keep = backward or path == "head" or path.endswith("memory")
        return FrozenProjection(weights, precision, int8 and bool(_TOLERATES_INT8.search(path)), keep)


def save_t5(model: T5, folder: Path) -> None:
    """Write a trainable model so that `transformers` loads it too, unless it is a single stack."""
    if isinstance(model.head, FrozenProjection):
        raise TypeError("A frozen T5 cannot be saved: its weights are packed for one machine.")
    save_weights(model.state_dict(), model.config, folder)


def save_weights(state: Mapping[str, Tensor], config: T5Config, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    weights = {
        # Shared stacks are written twice, which is all that `transformers` can read.
        hub_name(name): weight.clone() if config.architecture == "shared" else weight.contiguous()
        for name, weight in state.items()
        if not (config.tied and name.startswith("head"))
    }
    with atomic_path(folder / "model.safetensors") as path:
        save_file(weights, path, metadata={"format": "pt"})
    with atomic_path(folder / "config.json") as path:
        path.write_text(json.dumps(config.to_hub(), indent=2))
