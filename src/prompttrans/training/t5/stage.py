"""One stage of training on a mixture, in a folder that is a usable model from its first checkpoint on."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from random import Random

from tensorboardX import SummaryWriter
from torch import Tensor, nn

from prompttrans.data.t5.mixing import Mixture, TaskExamples, TextExamples
from prompttrans.data.t5.tasks import Task
from prompttrans.errors import InputError
from prompttrans.storage import atomic_path
from prompttrans.t5.checkpoint import save_weights
from prompttrans.t5.loss import sequence_loss
from prompttrans.t5.model import T5
from prompttrans.t5.text_model import DECODING_FILE, Decoding, TextModel
from prompttrans.t5.tokenizer import Tokenizer
from prompttrans.t5.vocabulary import copy_vocabulary
from prompttrans.training.adafactor import Adafactor
from prompttrans.training.loop import start_accelerator, train
from prompttrans.training.run_folder import CHECKPOINT, RunFolder
from prompttrans.training.sharding import gather_weights
from prompttrans.training.steps import StepReport
from prompttrans.training.t5.history import History
from prompttrans.training.t5.scoring import score_pairs
from prompttrans.training.t5.settings import FinetuneRecipe

OnStep = Callable[[StepReport], object]
# A run resumes with other values of these. The vocabulary counts by its content, wherever it lies.
_FREE_TO_CHANGE = {"gradient_checkpointing", "fsdp", "vocabulary"}


class MixtureLoss(nn.Module):
    def __init__(self, model: T5, mixture: Mixture, recipe: FinetuneRecipe):
        super().__init__()
        self.model, self.mixture, self.recipe = model, mixture, recipe

    def forward(self, step: int, rng: Random) -> Tensor:
        examples = self.mixture.draw(self.recipe.batch_tokens, rng)
        return sequence_loss(self.model, examples, self.recipe.z_loss, self.recipe.score_inputs)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def check_start(output: Path, device: str) -> None:
    if (output / "config.json").exists() and not (output / CHECKPOINT).exists():
        raise InputError(f"{output} holds a model but no run to resume. Choose a new folder.")
    start_accelerator(device)  # A bad device is refused before any data is prepared.


def train_stage(
    model: T5,
    origin: str,
    vocabulary: Path,
    tasks: Sequence[Task],
    text: TextExamples | None,
    recipe: FinetuneRecipe,
    output: Path,
    device: str,
    on_step: OnStep | None,
) -> None:
    """`origin` stands for the model's first weights, and `vocabulary` is the folder of its tokenizer."""
    if recipe.score_inputs and model.config.architecture != "language-model":
        raise InputError(
            f"score_inputs is for a language-model: a {model.config.architecture} sees its inputs."
        )
    config = replace(model.config, escaped=model.config.escaped or bool(tasks))
    tokenizer = Tokenizer(vocabulary)
    examples = [TaskExamples(task, tokenizer, recipe, config.escaped) for task in tasks]
    validation = [
        (task, task.sample("dev", recipe.validation_rows)) for task in tasks if recipe.validation_rows
    ]
    validation = [(task, pairs) for task, pairs in validation if pairs]
    # Without defaults, so that a setting added by a later release does not orphan older runs.
    stated = recipe.model_dump(exclude_defaults=True, exclude=_FREE_TO_CHANGE)
    data = [own.fingerprint for own in examples], text and text.tokens.path.name, tokenizer.fingerprint
    dev_rows = [list(map(vars, pairs)) for _, pairs in validation]
    run = RunFolder(output, digest(stated, origin, data, dev_rows))

    accelerator = start_accelerator(device)
    if recipe.gradient_checkpointing:
        model.checkpoint_gradients()
    history = History(tasks=[task.settings for task in tasks], validation=History.read(output).validation)
    decoding = Decoding(**recipe.model_dump(include=set(Decoding.model_fields)))

    def export() -> None:
        weights = gather_weights(model, keep=accelerator.is_main_process)
        if not accelerator.is_main_process:
            return
        copy_vocabulary(vocabulary, output)
        with atomic_path(output / DECODING_FILE) as path:
            path.write_text(decoding.model_dump_json(indent=1))
        save_weights(weights, config, output)
        scores = {}
        if validation:
            saved = TextModel([output], "fp32", str(accelerator.device))
            scores = {
                task.name: score_pairs(saved, task, pairs, decoding).score for task, pairs in validation
            }
        history.add(output, len(run.losses), scores)

    with ExitStack() as stack:
        board = None

        def report(step: StepReport) -> None:
            nonlocal board  # A resumed run hides what the broken one logged after its last checkpoint.
            board = board or stack.enter_context(SummaryWriter(str(output / "logs"), purge_step=step.step))
            board.add_scalar("loss", step.loss, step.step)
            board.add_scalar("rate", recipe.rate * recipe.loop.rate_factor(step.step - 1), step.step)
            for task, score in history.validation.get(step.step, {}).items():
                board.add_scalar(f"validation/{task}", score, step.step)
            if on_step:
                on_step(step)

        loss = MixtureLoss(model, Mixture(examples, text, recipe.mixing), recipe)
        if not (sharded := recipe.fsdp and accelerator.num_processes > 1):
            model.to(accelerator.device)  # First, so that the optimiser's state is restored there.
        train(
            accelerator,
            loss,
            Adafactor(model.parameters(), recipe.rate),
            recipe.loop,
            run,
            export,
            report,
            sharded,
        )
    if accelerator.is_main_process:
        history.prune(output)
