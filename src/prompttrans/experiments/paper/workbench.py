"""What a method is given to prepare with: the recipe, a folder, and the paper's meta-training."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from random import Random

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from prompttrans.data.episodes import Pair
from prompttrans.data.trials import TaskPool
from prompttrans.errors import InputError
from prompttrans.experiments.paper.recipe import ReproduceRecipe
from prompttrans.t5.projection import Precision
from prompttrans.training.loop import LoopSettings, train
from prompttrans.training.run_folder import RunFolder
from prompttrans.training.steps import Bar, StepReport, step_bar

Loss = Callable[[list[Pair], Pair], Tensor]  # of a query, given a support set
Rates = Sequence[tuple[Iterable[Tensor], float]]  # groups of parameters, and their learning rates


def task_of_episode(number: int, tasks: int, seed: int) -> int:
    """Each epoch takes every task once, in its own order."""
    epoch, place = divmod(number, tasks)
    return Random(f"{seed} epoch {epoch}").sample(range(tasks), tasks)[place]


@dataclass(frozen=True)
class Workbench:
    recipe: ReproduceRecipe
    accelerator: Accelerator
    progress: Bar
    folder: Path  # the run's own
    identity: str  # of all that training depends on
    data: Path
    tasks: Sequence[TaskPool]  # for training; none unless the method is `meta_trained`
    shots: int
    steps: int

    @property
    def precision(self) -> Precision:
        return Precision.choose(self.recipe.precision, self.accelerator.device)

    def optimizer(self, rates: Rates) -> torch.optim.Optimizer:
        groups = [{"params": list(parameters), "lr": rate} for parameters, rate in rates]
        return torch.optim.AdamW(groups, weight_decay=self.recipe.training.weight_decay, fused=True)

    def step_bar(self) -> AbstractContextManager[Callable[[StepReport], None]]:
        return step_bar(self.progress, f"Training {self.folder.name}")

    def meta_train(self, learner: nn.Module, rates: Rates, loss: Loss) -> int:
        """Train those of `learner`'s parameters that `rates` names, or resume. Returns how many they are.

        Every method meets the same episodes in the same order.
        """
        training, processes = self.recipe.training, self.accelerator.num_processes
        if not self.tasks:
            raise InputError("A method that calls meta_train must set `meta_trained = True`.")
        if training.batch % processes:
            raise InputError(f"Set training.batch to a multiple of the {processes} processes.")
        optimizer = self.optimizer(rates)
        learner.requires_grad_(False)
        tuned = [weight.requires_grad_() for group in optimizer.param_groups for weight in group["params"]]
        settings = LoopSettings(
            steps=self.steps,
            batches_per_step=training.batch,
            warmup_steps=training.warmup_steps,
            decay=training.decay,
            clip_norm=training.clip_norm or math.inf,
            precision="bf16" if self.precision.dtype == torch.bfloat16 else "fp32",
            checkpoint_every=training.checkpoint_every,
            seed=self.recipe.seed,
        )
        objective, run = _Episodes(self, learner, loss), RunFolder(self.folder, self.identity)
        with self.step_bar() as show:
            train(self.accelerator, objective, optimizer, settings, run, export=lambda: None, on_step=show)
        learner.eval()
        return sum(weight.numel() for weight in tuned)


class _Episodes(nn.Module):
    def __init__(self, bench: Workbench, learner: nn.Module, loss: Loss):
        super().__init__()
        self.bench, self.learner, self.loss = bench, learner, loss
        # The places in a step that the loop gives this process, in the order of its calls.
        first, stride = bench.accelerator.process_index, bench.accelerator.num_processes
        self.places = cycle(range(first, bench.recipe.training.batch, stride))

    def forward(self, step: int, rng: Random) -> Tensor:
        bench = self.bench
        number = step * bench.recipe.training.batch + next(self.places)
        pool = bench.tasks[task_of_episode(number, len(bench.tasks), bench.recipe.seed)]
        episode = pool.episode(rng, bench.shots)
        return self.loss(episode.support, episode.queries[0].pair)
