"""Finding a model's files: in a folder, in the local cache, or on the Hugging Face Hub."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from prompttrans.errors import InputError

logger = logging.getLogger(__name__)


def locate(name: str | Path, patterns: Sequence[str], is_whole: Callable[[Path], bool]) -> Path:
    """The folder that holds the model `name`. The network is used only if the cache lacks it."""
    if Path(name).is_dir():
        return Path(name)

    from huggingface_hub import snapshot_download

    def snapshot(offline: bool) -> Path:
        return Path(snapshot_download(str(name), allow_patterns=list(patterns), local_files_only=offline))

    try:
        if is_whole(cached := snapshot(offline=True)):
            return cached
    except (OSError, ValueError):
        pass
    logger.info("Downloading %s. This happens once.", name)
    try:
        return snapshot(offline=False)
    except Exception as error:  # The Hub client lets its HTTP library's own errors through.
        raise InputError(
            f"{name} is not a folder here, and could not be downloaded from huggingface.co "
            f"({type(error).__name__}). Check the name and connect to the internet once, "
            "or copy the Hugging Face cache (HF_HOME) from a machine that has the model."
        ) from error
