"""The training loop. An objective says what to minimise; the loop shares, steps, checkpoints and resumes."""

import logging
import math
from collections.abc import Callable
from contextlib import nullcontext
from random import Random
from typing import Literal

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from pydantic import BaseModel, NonNegativeInt, PositiveFloat, PositiveInt
from safetensors import SafetensorError
from torch import nn

from prompttrans.errors import InputError
from prompttrans.t5.kernels import has_bf16
from prompttrans.t5.process import tune_for_training
from prompttrans.t5.projection import Precision
from prompttrans.training.run_folder import RunFolder
from prompttrans.training.sharding import gather_weights, shard, whole
from prompttrans.training.steps import StepReport

logger = logging.getLogger(__name__)


class LoopSettings(BaseModel, frozen=True, extra="forbid"):
    steps: PositiveInt
    batches_per_step: PositiveInt = 1  # over all processes together
    warmup_steps: NonNegativeInt = 0
    decay: bool | Literal["inverse-sqrt"] = True  # True is linearly to zero, after the warm-up
    clip_norm: PositiveFloat = 1.0  # inf for none
    precision: Literal["auto", "bf16", "fp32"] = "fp32"  # of products; auto is bf16 where it is native
    checkpoint_every: PositiveInt = 50
    seed: int = 0

    def rate_factor(self, step: int) -> float:
        """
        >>> [LoopSettings(steps=6, warmup_steps=2).rate_factor(step) for step in range(6)]
        [0.5, 1.0, 1.0, 0.75, 0.5, 0.25]
        >>> t5 = LoopSettings(steps=2**19, warmup_steps=10_000, decay="inverse-sqrt")
        >>> [t5.rate_factor(step) for step in (0, 10_000, 40_000)]
        [1.0, 1.0, 0.5]
        """
        if self.decay == "inverse-sqrt":  # T5's "warm-up" is flat.
            return min(1.0, math.sqrt(max(self.warmup_steps, 1) / max(step, 1)))
        if step < self.warmup_steps:
            return (step + 1) / self.warmup_steps
        return (self.steps - step) / (self.steps - self.warmup_steps) if self.decay else 1.0


def start_accelerator(device: str) -> Accelerator:
    if ":" in device:
        raise InputError("Give the device without a number, and pick one with CUDA_VISIBLE_DEVICES.")
    cpu = Precision.choose("fp32", device).device.type == "cpu"
    # A batch may touch only some parameters, as when episodes differ in kind.
    return Accelerator(cpu=cpu, kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)])


def train(
    accelerator: Accelerator,
    objective: nn.Module,
    optimizer: torch.optim.Optimizer,
    settings: LoopSettings,
    run: RunFolder,
    export: Callable[[], None],
    on_step: Callable[[StepReport], object] | None = None,
    fsdp: bool = False,
) -> None:
    """Minimise `objective(step, rng)`, which draws a batch with `rng` and returns its loss.

    All randomness follows from the seed, the step and the batch's number in it. So a resumed run equals an
    unbroken one, and several processes equal one. `export` writes the usable model beside each checkpoint.
    With `fsdp` the weights are sharded, and every process calls `export`, which has to gather them.
    """
    processes = accelerator.num_processes
    if settings.batches_per_step % processes:
        raise InputError(f"Set batches_per_step to a multiple of the {processes} processes.")
    tune_for_training()
    native = settings.precision == "auto" and has_bf16(accelerator.device)
    autocast = torch.autocast(accelerator.device.type, torch.bfloat16, native or settings.precision == "bf16")
    rates = [group["lr"] for group in optimizer.param_groups]
    start = run.restore(objective, optimizer)
    accelerator.wait_for_everyone()
    if start:
        logger.info("%s has done %d of %d steps.", run.path, start, settings.steps)
    elif accelerator.is_main_process:
        run.save(0, objective, optimizer)  # Claims the folder, and shows at once if it cannot be written.
    objective.train()
    model = shard(objective, optimizer, accelerator.device) if fsdp else accelerator.prepare(objective)
    own_batches = range(accelerator.process_index, settings.batches_per_step, processes)

    for step in range(start, settings.steps):
        total = torch.zeros((), device=accelerator.device)
        for batch in own_batches:
            rng = Random(f"{settings.seed} {step} {batch}")
            torch.manual_seed(rng.getrandbits(63))
            with nullcontext() if fsdp or batch == own_batches[-1] else accelerator.no_sync(model):
                with autocast:
                    loss = model(step, rng) / len(own_batches)
                accelerator.backward(loss)
            total += loss.detach()
        norm = _clip(model, settings.clip_norm)
        report = StepReport(step + 1, settings.steps, float(accelerator.reduce(total, "mean")))
        if not math.isfinite(report.loss + norm):
            raise InputError(
                f"Training diverged at step {report.step}. {run.path} keeps the last good checkpoint. "
                "Lower the recipe's learning rates."
            )
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * settings.rate_factor(step)
        optimizer.step()
        optimizer.zero_grad()

        run.record(report.step, report.loss)
        due = report.step % settings.checkpoint_every == 0 or report.step == settings.steps
        if due and (fsdp or accelerator.is_main_process):
            try:
                export()  # First, so that a run whose checkpoint says it is done has its final model.
                weights = gather_weights(objective, keep=accelerator.is_main_process)
                if accelerator.is_main_process:
                    run.save(report.step, weights, optimizer)
            except (OSError, RuntimeError, SafetensorError) as error:
                raise InputError(f"Cannot write to {run.path} ({error}). Make room, and resume.") from error
        if on_step and accelerator.is_main_process:
            on_step(report)
    accelerator.wait_for_everyone()


def _clip(model: nn.Module, limit: float) -> float:
    norm = nn.utils.get_total_norm([weight.grad for weight in model.parameters() if weight.grad is not None])
    if (size := float(whole(norm))) > limit:
        nn.utils.clip_grads_with_norm_(model.parameters(), limit, norm)
    return size
