"""What the routes share: downloads, clients that leave, and the documented refusals."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from prompttrans.service.schemas import Problem

T = TypeVar("T")

_BINARY = "application/octet-stream"
FILE: dict[str, Any] = {"content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}
REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning}
    for status, meaning in {
        400: "The body cannot be read, or the Host header is foreign.",
        401: "The API key is missing or wrong.",
        403: "The request comes from another site's page.",
        404: "There is nothing with this id.",
        413: "The body is too large.",
        422: "The request is not valid.",
        429: "Too many requests are waiting.",
    }.items()
}


def download(content: bytes, name: str) -> Response:
    disposition = f'attachment; filename="{name}"'
    return Response(content, media_type=_BINARY, headers={"Content-Disposition": disposition})


async def unless_abandoned(request: Request, work: Awaitable[T]) -> T:
    """Cancel `work` if the client hangs up, so that nobody waits behind rows that nobody wants."""

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, watching = asyncio.ensure_future(work), asyncio.create_task(hang_up())
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        watching.cancel()
