"""Pre-training on unlabelled text, with or without tasks mixed in."""

import logging
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from prompttrans.data.t5.mixing import TextExamples
from prompttrans.data.t5.text import END, TextCorpus
from prompttrans.data.t5.tokens import TokenFile
from prompttrans.errors import InputError
from prompttrans.hub import locate
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.sizes import new_model
from prompttrans.t5.tokenizer import Tokenizer
from prompttrans.t5.vocabulary import FILE_NAME, train_vocabulary
from prompttrans.training.t5.finetune import recipe_tasks
from prompttrans.training.t5.settings import PretrainRecipe, VocabularySettings
from prompttrans.training.t5.stage import OnStep, check_start, digest, train_stage

logger = logging.getLogger(__name__)


def find_vocabulary(settings: VocabularySettings, corpus: TextCorpus | None, cache: Path) -> Path:
    """The folder of its tokenizer.json."""
    if settings.size is None:
        return locate(settings.source, [FILE_NAME], lambda folder: (folder / FILE_NAME).exists())
    if corpus is None:
        raise InputError("The recipe trains a vocabulary. Give --text.")
    folder = cache / f"vocabulary-{digest(settings.size, settings.sentinels, corpus.fingerprint)}"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / FILE_NAME).exists():
            logger.info("Training a vocabulary on %s. This happens once.", corpus.path)
            train_vocabulary(
                (line for line in corpus.lines() if line != END), settings.size, settings.sentinels, folder
            )
    return folder


def pretrain(
    recipe: PretrainRecipe,
    text: Path | None,
    output: Path,
    data: Path | None = None,
    model: str | Path | None = None,
    cache: Path | None = None,
    device: str = "auto",
    on_step: OnStep | None = None,
) -> None:
    """Train, or go on training, in `output`. `model` replaces the recipe's new model and vocabulary."""
    check_start(output, device)
    if recipe.reads_text and text is None:
        raise InputError("The recipe trains on text. Give --text.")
    corpus, cache = TextCorpus(text) if text else None, cache or output / "cache"
    tasks = recipe_tasks(recipe, data) if recipe.tasks or data else []
    start = Checkpoint(model, single_stack=True) if model else None
    if recipe.vocabulary.size and not start:  # Before the vocabulary takes its minutes.
        recipe.check_objective(recipe.vocabulary.sentinels)

    try:
        vocabulary = start.folder if start else find_vocabulary(recipe.vocabulary, corpus, cache)
        tokenizer, examples = Tokenizer(vocabulary), None
        if corpus and recipe.reads_text:
            recipe.check_objective(len(tokenizer.sentinels))
            tokens = TokenFile(corpus, tokenizer, cache, recipe.text_tokens)
            examples = TextExamples(tokens, recipe.objective, recipe.passage_limit, tokenizer)
    except OSError as error:
        raise InputError(
            f"Cannot write to {cache} ({error.strerror}). Make room, or choose another folder."
        ) from error

    if start:
        t5, origin = start.load(dropout=recipe.dropout), start.fingerprint()
    else:
        config = replace(recipe.model.config(tokenizer.size), dropout=recipe.dropout)
        t5, origin = new_model(config, recipe.loop.seed), "new"
    train_stage(t5, origin, vocabulary, tasks, examples, recipe, output, device, on_step)
