"""An experiment's folder: a small file for each finished run, and `results.json`.

The files in `scores/` are enough to rebuild a report, and those of several machines can be copied together.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from prompttrans.errors import InputError
from prompttrans.storage import atomic_path

FORMAT = 1
FILE_NAME = "results.json"
Record = dict[str, Any]


class _Finished(BaseModel):
    format: int
    settings: Record
    result: Record


class Results:
    def __init__(self, folder: Path):
        self.folder = folder
        try:
            (folder / "scores").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot make the folder {folder} ({error.strerror}). Choose another."
            ) from error

    def path(self, name: str) -> Path:
        return self.folder / "scores" / f"{name}.json"

    def find(self, name: str, settings: Mapping[str, Any]) -> Record | None:
        """The result of the run `name`, if it has finished. `settings` is all that the result depends on."""
        if not (path := self.path(name)).exists():
            return None
        try:
            stored = _Finished.model_validate_json(path.read_text("utf-8-sig"))
        except (OSError, UnicodeDecodeError, ValidationError) as error:
            raise InputError(f"{path} is damaged. Delete it to make that run again.") from error
        if stored.format > FORMAT:
            raise InputError(f"{path} was written by a newer prompttrans. Upgrade to read it.")
        old, new = stored.settings, json.loads(to_json(settings, inf_nan_mode="null"))
        if changed := sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
            raise InputError(
                f"{path} was made with other settings ({', '.join(changed)}). Choose a new folder."
            )
        return stored.result

    def keep(self, name: str, settings: Mapping[str, Any], result: Record) -> None:
        _write(self.path(name), {"format": FORMAT, "settings": settings, "result": result})

    def once(self, name: str, settings: Mapping[str, Any], run: Callable[[], Record]) -> Record:
        """The stored result, or else that of `run`. It is JSON either way, in which NaN becomes None."""
        if (found := self.find(name, settings)) is not None:
            return found
        self.keep(name, settings, run())
        return self.once(name, settings, run)

    def write(self, records: Sequence[Record]) -> None:
        _write(self.folder / FILE_NAME, records)


def _write(path: Path, content: object) -> None:
    try:
        with atomic_path(path) as temporary:
            temporary.write_bytes(to_json(content, indent=1, inf_nan_mode="null") + b"\n")
    except OSError as error:
        raise InputError(f"Cannot write {path} ({error.strerror}). Make room, and resume.") from error
