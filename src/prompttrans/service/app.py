"""The application: routes, the page and the answer to each kind of error."""

import asyncio
import mimetypes
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

from prompttrans.errors import InputError
from prompttrans.fewshot.model import PromptTrans
from prompttrans.service import engine_messages, metrics, sheet_routes, task_routes
from prompttrans.service.exchanges import REFUSALS
from prompttrans.service.guard import Guard, log_failure
from prompttrans.service.scheduler import Scheduler
from prompttrans.service.settings import MB, Settings
from prompttrans.service.sheets import Sheets
from prompttrans.service.store import NotFoundError, Store
from prompttrans.service.tasks import Tasks
from prompttrans.tables import as_text

PAGE = Path(__file__).with_name("page")


def create_app(model: PromptTrans, store: Store, settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
        asyncio.get_running_loop().set_exception_handler(  # for failures whose request has gone
            lambda _, context: log_failure(context.get("exception") or RuntimeError())
        )
        scheduler = Scheduler(model, settings.batch_rows)
        tasks = Tasks(store, scheduler, settings.cache_mb * MB)
        batches = asyncio.create_task(scheduler.run())
        with engine_messages.kept_from_the_log():
            yield {"tasks": tasks, "sheets": Sheets(tasks)}
        batches.cancel()

    app = FastAPIOffline(
        title="PromptTrans",
        summary="Turn a few examples into a task, and label texts with it.",
        version=version("prompttrans"),
        lifespan=lifespan,
        redoc_url=None,
        favicon_url="/page/icon.svg",
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            [InputError, RequestValidationError, ClientDisconnect, sqlite3.OperationalError], _explain
        ),
    )
    app.add_middleware(Guard, settings=settings)
    # The guard checks the key, before any body is read. This only tells the docs to ask for it.
    security = [Depends(HTTPBearer(auto_error=False))] if settings.api_key else []
    for router in (task_routes.router, sheet_routes.router):
        app.include_router(router, responses=REFUSALS, dependencies=security)

    @app.get("/healthz", tags=["operations"])
    async def health() -> dict[str, str]:
        """Answers once the model is ready."""
        return {"status": "ready"}

    @app.get("/metrics", tags=["operations"], response_class=PlainTextResponse, dependencies=security)
    async def read_metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(metrics.REGISTRY), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which no module can be.
    app.mount("/page", StaticFiles(directory=PAGE))
    return app


async def _explain(_: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            problems = [f"{'.'.join(map(str, p['loc']))}: {p['msg']}." for p in error.errors()[:3]]
            if isinstance(error.body, bytes):
                problems = ["The body is not marked as JSON. Send `Content-Type: application/json`."]
            status, detail = 422, " ".join(problems)
        case sqlite3.OperationalError():
            status, detail = 503, f"The store failed ({error}), and nothing was changed. Check its disk."
        case ClientDisconnect():
            status, detail = 499, ""  # Only the metrics see this.
        case _:
            status, detail = 404 if isinstance(error, NotFoundError) else 422, str(error)
    return JSONResponse({"detail": as_text(detail)}, status)
