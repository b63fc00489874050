"""Starting the service. Whatever can be refused is refused before the model loads."""

import logging
import socket
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import uvicorn

from prompttrans.errors import InputError
from prompttrans.fewshot.model import PromptTrans
from prompttrans.service.app import create_app
from prompttrans.service.scheduler import in_own_thread
from prompttrans.service.settings import Settings, is_loopback
from prompttrans.service.store import Store

log = logging.getLogger(__name__)

MIN_KEY_LENGTH = 16
_SECONDS_TO_FINISH = 10  # for open requests, once told to stop


def run(
    load_model: Callable[[], PromptTrans], host: str, port: int, folder: Path, settings: Settings
) -> None:
    _check_key(host, settings)
    with _listen(host, port) as listener, closing(Store(folder)) as store:
        log.info("Loading the model. Tasks and uploads are kept in %s.", folder)
        app = create_app(in_own_thread(load_model).result(), store, settings)
        log.info("Serving at http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
        # The access log would hold the names of uploaded files.
        config = uvicorn.Config(
            app,
            access_log=False,
            log_level="warning",
            ws="none",
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        uvicorn.Server(config).run([listener])


def _check_key(host: str, settings: Settings) -> None:
    key = settings.api_key or ""
    outside = [name for name in (host, *settings.allowed_hosts) if not is_loopback(name)]
    if outside and not key:
        raise InputError(
            f"Serving as {outside[0]!r} lets other machines in, so it needs an API key. "
            "Set PROMPTTRANS_API_KEY, for example to the output of `openssl rand -hex 16`."
        )
    if key and (len(key) < MIN_KEY_LENGTH or not all("!" <= character <= "~" for character in key)):
        raise InputError(f"The API key needs {MIN_KEY_LENGTH} or more ASCII characters, with no spaces.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}. Change --port or --host."
        ) from error
    # asyncio sets this only on its own sockets. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
