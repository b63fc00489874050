"""A compiled task on disk. It keeps the examples, so any later translator can compile it again.

The file is safetensors: the tensor `header` is UTF-8 JSON, and the others are the examples' evidence.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from prompttrans.errors import InputError
from prompttrans.fewshot.spec import TaskSpec
from prompttrans.storage import atomic_path

FORMAT = 1
Arrays = dict[str, NDArray[np.generic]]


class TaskHeader(BaseModel, frozen=True):
    spec: TaskSpec
    model: str  # the name that the translator was loaded by
    backbone: str
    backbone_fingerprint: str
    translator_fingerprint: str
    precision: str


@dataclass(frozen=True)
class TaskFile:
    header: TaskHeader
    arrays: Arrays

    def write(self, path: Path) -> None:
        arrays = self.arrays | {"header": np.frombuffer(self.header.model_dump_json().encode(), np.uint8)}
        try:
            with atomic_path(path) as temporary:
                save_file(arrays, temporary, {"prompttrans_task": str(FORMAT), "sha256": _checksum(arrays)})
        except (OSError, SafetensorError) as error:
            raise InputError(
                f"Cannot write {path} ({error}). Choose a folder that exists and has room."
            ) from error


def read_task_file(path: Path) -> TaskFile:
    if not path.is_file():
        raise InputError(f"There is no task file {path}. Make one with `prompttrans compile`.")
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if int(metadata["prompttrans_task"]) > FORMAT:
                raise InputError(f"{path} was written by a newer prompttrans. Upgrade to use it.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["sha256"] != _checksum(arrays):
            raise ValueError("its checksum is wrong")
        return TaskFile(TaskHeader.model_validate_json(arrays.pop("header").tobytes()), arrays)
    except InputError:
        raise
    except (OSError, SafetensorError, KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a task file ({error}). Make it again with `prompttrans compile`."
        ) from error


def read_header(path: str | Path) -> TaskHeader:
    return read_task_file(Path(path)).header


def _checksum(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
