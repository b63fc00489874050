import socket
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Thread

import httpx2
import pytest
import uvicorn

from prompttrans.service.app import create_app
from prompttrans.service.settings import Settings
from prompttrans.service.store import Store


@pytest.fixture
def serve(tiny_model, tmp_path):
    """Starts a real server on loopback, in this process, and returns a client of it."""
    with ExitStack() as stack:

        def start(**settings):
            store = stack.enter_context(closing(Store(tmp_path / "store")))
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            app = create_app(tiny_model, store, Settings(**settings))
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
            thread = Thread(target=server.run, args=[[listener]], daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            return stack.enter_context(httpx2.Client(base_url=url, timeout=30, trust_env=False))

        yield start


@pytest.fixture
def client(serve):
    return serve()


@pytest.fixture
def pairs():
    return [
        ("refund my money", "billing"),
        ("the card is not my card", "billing"),
        ("my login password", "account"),
        ("the login is not a login", "account"),
    ]


@pytest.fixture
def body(pairs):
    return {"examples": [{"text": text, "label": label} for text, label in pairs]}


@pytest.fixture
def task_url(client, body):
    return f"/v1/tasks/{client.post('/v1/tasks', json=body).json()['id']}"


@pytest.fixture
def cases():
    return Path(__file__).parents[1] / "cases"
