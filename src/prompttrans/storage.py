"""Writing a file so that a reader, or a crash, never finds half of it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary sibling of `path` to write, which replaces `path` only if the block succeeds."""
    path = path.resolve()  # A link keeps pointing at the new content.
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        temporary.touch(exist_ok=False)
        # A private file stays private, whichever mode the writing library chooses.
        mode = (path if path.exists() else temporary).stat().st_mode
        temporary.chmod(0o600)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.chmod(mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
