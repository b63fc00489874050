"""`prompttrans serve`."""

import re
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option, get_app_dir

from prompttrans.cli import options
from prompttrans.service.settings import Settings


def _bare_names(names: list[str] | None) -> list[str] | None:
    """Anything but a name or an IPv6 address would match no request."""
    for name in names or ():
        if not re.fullmatch(r"[\w.-]+|(?:[0-9a-fA-F]*:){2}[0-9a-fA-F:.]*", name):
            raise BadParameter(f"Give {name!r} as a bare name, such as labels.example.com, with no port.")
    return names


def serve(
    host: Annotated[str, Option(help="Any address but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    store: Annotated[
        Path | None, Option(help="The folder for tasks and uploads.", show_default="your application folder")
    ] = None,
    api_key: Annotated[
        str | None, Option(envvar="PROMPTTRANS_API_KEY", help="Prefer the variable: others can see options.")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="A name that clients reach the server by. Repeatable.", callback=_bare_names
        ),
    ] = None,
    model: options.Model = "base",
    precision: options.Precision = "auto",
    device: options.Device = "auto",
    max_requests: Annotated[
        int, Option(min=1, help="Open requests beyond this get 429.", rich_help_panel="Limits")
    ] = Settings.max_requests,
    batch_rows: Annotated[
        int, Option(min=1, help="The most rows in a batch; 1 turns batching off.", rich_help_panel="Limits")
    ] = Settings.batch_rows,
    cache_mb: Annotated[
        int, Option(min=1, help="Memory for compiled tasks.", rich_help_panel="Limits")
    ] = Settings.cache_mb,
) -> None:
    """Serve the labelling page and the HTTP API."""
    from prompttrans import PromptTrans
    from prompttrans.service import server

    names = tuple(name.lower() for name in (host, *(allow_host or ())))
    settings = Settings(api_key, names, max_requests, batch_rows, cache_mb)
    folder = store or Path(get_app_dir("prompttrans"))
    server.run(lambda: PromptTrans.load(model, precision, device), host, port, folder, settings)
