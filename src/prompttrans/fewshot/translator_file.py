"""A translator on disk: one safetensors file, with its settings in the header."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from prompttrans.errors import InputError
from prompttrans.fewshot.settings import TranslatorSettings
from prompttrans.fewshot.translator import Translator
from prompttrans.hub import locate
from prompttrans.storage import atomic_path
from prompttrans.t5.config import T5Config
from prompttrans.t5.hollow import hollow

FILE_NAME = "translator.safetensors"
FORMAT = 3  # 2 added the late cue, and 3 deep prompts and the embedder
SHIPPED = Path(__file__).parents[1] / "translators"


class _Format(BaseModel):
    format: int


class TranslatorHeader(_Format):
    settings: TranslatorSettings
    backbone_fingerprint: str


@dataclass(frozen=True)
class TranslatorFile:
    name: str  # finds it again from any working directory
    path: Path
    header: TranslatorHeader
    tensors: dict[str, Tensor]
    fingerprint: str

    @classmethod
    def find(cls, model: str | Path) -> Self:
        """`model` is a shipped translator's name, a folder or a Hub id."""
        shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{FILE_NAME}"))
        if model in shipped:
            folder = SHIPPED / model
        elif Path(model).is_dir() or (str(model).count("/") == 1 and str(model)[0].isalnum()):
            folder = locate(model, [FILE_NAME], lambda folder: (folder / FILE_NAME).exists())
        else:
            raise InputError(f"There is no model {model}. Use {', '.join(shipped)}, a folder or a Hub id.")

        path = folder / FILE_NAME
        try:
            with safe_open(path, "pt") as file:
                text = (file.metadata() or {})["prompttrans"]
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            newer = _Format.model_validate_json(text).format > FORMAT
            header = None if newer else TranslatorHeader.model_validate_json(text)
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise InputError(
                f"{model} holds no readable {FILE_NAME} ({error}). "
                "Use a folder that `prompttrans metatrain` wrote."
            ) from error
        if header is None:
            raise InputError(f"{path} was written by a newer prompttrans. Upgrade to use it.")
        name = str(folder.resolve()) if folder == Path(model) else str(model)
        return cls(name, path, header, tensors, hashlib.sha256(path.read_bytes()).hexdigest()[:16])

    def copy_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with atomic_path(folder / FILE_NAME) as path:
            shutil.copyfile(self.path, path)

    def upload(self, repo_id: str, private: bool) -> None:
        from huggingface_hub import HfApi

        api = HfApi()
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        api.upload_file(path_or_fileobj=self.path, path_in_repo=FILE_NAME, repo_id=repo_id)

    def build(self, backbone: T5Config) -> Translator:
        with hollow():
            translator = Translator(self.header.settings, backbone)
        try:
            translator.load_state_dict(
                {name: t.float().clone() for name, t in self.tensors.items()}, assign=True
            )
        except RuntimeError as error:
            raise InputError(f"{self.path} does not match its own settings. Fetch it again.") from error
        return translator.requires_grad_(False).eval()


def save_translator(translator: Translator, backbone_fingerprint: str, folder: Path) -> None:
    header = TranslatorHeader(
        format=FORMAT, settings=translator.settings, backbone_fingerprint=backbone_fingerprint
    )
    # The matrices are nearly all of the file, and lose nothing that matters in 16 bits.
    tensors = {name: t.half() if ".weights." in name else t for name, t in translator.state_dict().items()}
    folder.mkdir(parents=True, exist_ok=True)
    with atomic_path(folder / FILE_NAME) as path:
        save_file(tensors, path, metadata={"prompttrans": header.model_dump_json()})
