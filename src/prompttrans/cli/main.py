"""The `prompttrans` command. Commands import heavy libraries only as they run, so `--help` is instant."""

import errno
import logging
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from prompttrans.cli import check, predict, reproduce, research, serve, suggest, t5
from prompttrans.cli.console import show_messages
from prompttrans.errors import InputError

log = logging.getLogger("prompttrans")

# Each optional library, and the extra that brings it.
EXTRAS = {
    "accelerate": "train",
    "cachetools": "serve",
    "datasets": "t5",
    "datatrove": "clean",
    "fastapi": "serve",
    "fastapi_offline": "serve",
    "fastwarc": "clean",
    "langdetect": "clean",
    "loguru": "clean",
    "matplotlib": "report",
    "prometheus_client": "serve",
    "pyarrow": "parquet",
    "ray": "ray",
    "resiliparse": "clean",
    "rouge": "train",
    "rouge_score": "t5",
    "sacrebleu": "t5",
    "scipy": "train",
    "sentence_transformers": "distil",
    "sentencepiece": "t5",
    "sklearn": "sklearn",
    "starlette": "serve",
    "tensorboardX": "t5",
    "transformers": "reproduce",
    "uvicorn": "serve",
}

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("predict")(predict.predict)
app.command("compile")(predict.compile_task)
app.command("check")(check.check)
app.command("suggest")(suggest.suggest)
app.command("serve")(serve.serve)
app.command("metatrain")(research.metatrain)
app.command("evaluate")(research.evaluate)
app.command("reproduce")(reproduce.reproduce)
app.add_typer(t5.app, name="t5")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"prompttrans {version('prompttrans')}")
        raise typer.Exit


@app.callback()
def _start(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Label a file of rows from a few examples."""


def main(args: Sequence[str] | None = None) -> None:
    show_messages()
    try:
        app(args, prog_name="prompttrans")
    except InputError as error:
        log.error("Error: %s", error)
        sys.exit(2)
    except OSError as error:
        if not error.filename and error.errno != errno.ENOSPC:
            raise
        place = error.filename or "the disk"
        log.error(
            "Error: cannot use %s: %s. Check the path, its permissions and the room left.",
            place,
            error.strerror,
        )
        sys.exit(2)
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in EXTRAS:
            raise
        extra = EXTRAS[library]
        log.error("Error: this needs %s, from the extra '%s'.", library, extra)
        log.error('In your clone of PromptTrans, run: pip install ".[%s]"', extra)
        sys.exit(2)


if __name__ == "__main__":
    main()
