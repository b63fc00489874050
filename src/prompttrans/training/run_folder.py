"""A training run on disk: one checkpoint, replaced atomically, and the losses up to it."""

import pickle
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from prompttrans.errors import InputError
from prompttrans.storage import atomic_path

FORMAT = 1
CHECKPOINT = "checkpoint.pt"


class RunFolder:
    def __init__(self, path: Path, identity: str):
        """`identity` stands for the recipe and the data. A run resumes only under the same one."""
        self.path, self.identity = path, identity
        self.checkpoint = path / CHECKPOINT
        self.losses: list[float] = []
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {path} ({error.strerror}). Choose another.") from error

    def record(self, step: int, loss: float) -> None:
        self.losses[step - 1 :] = [loss]

    def save(
        self, step: int, model: nn.Module | Mapping[str, Tensor], optimizer: torch.optim.Optimizer
    ) -> None:
        state = {
            "format": FORMAT,
            "identity": self.identity,
            "step": step,
            "losses": self.losses,
            "model": model.state_dict() if isinstance(model, nn.Module) else model,
            "optimizer": optimizer.state_dict(),
        }
        with atomic_path(self.path / "losses.csv") as path:
            path.write_text(
                "step,loss\n" + "".join(f"{i},{loss:.4f}\n" for i, loss in enumerate(self.losses, 1))
            )
        with atomic_path(self.checkpoint) as path:
            torch.save(state, path)

    def restore(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
        """Load the checkpoint, if there is one, and return the number of steps done."""
        if not self.checkpoint.exists():
            return 0
        try:
            state = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise InputError(f"{self.checkpoint} is damaged. Start again in a new folder.") from error
        if state["format"] > FORMAT:
            raise InputError(f"{self.checkpoint} was written by a newer prompttrans. Upgrade to resume it.")
        if state["identity"] != self.identity:
            raise InputError(
                f"{self.path} holds a run with another recipe or other data. Choose a new folder."
            )
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        self.losses = state["losses"]
        return state["step"]
