"""What every request passes first: who may ask, how much, and what a failure may reveal."""

import logging
import secrets
import time
import traceback
from http import HTTPMethod
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from prompttrans.service import metrics
from prompttrans.service.settings import MAX_BODY_BYTES, MAX_UPLOAD_BYTES, MB, Settings, is_loopback

log = logging.getLogger(__name__)

_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; object-src 'none'"
_PAGE_POLICY = f"{_POLICY}; require-trusted-types-for 'script'"  # No string can become markup.
_DOCS_POLICY = (
    f"{_POLICY}; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; img-src 'self' data:"
)


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._open = 0
        metrics.open_requests.set_function(lambda: self._open)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, is_api = time.monotonic(), 0, scope["path"].startswith("/v1/")

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = (
                    _DOCS_POLICY if scope["path"] == "/docs" else _PAGE_POLICY
                )
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Cache-Control"] = "no-store" if is_api else "no-cache"
            await send(message)

        self._open += is_api
        try:
            self._admit(scope, is_api)
            await self._app(scope, _limited(scope, receive), send_with_headers)
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await response(scope, receive, send_with_headers)
        except Exception as error:
            log_failure(error)
            if not status:
                detail = f"The server failed with {type(error).__name__}. Its log says where."
                await JSONResponse({"detail": detail}, 500)(scope, receive, send_with_headers)
        finally:
            self._open -= is_api
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            route = getattr(scope.get("route"), "path", "other")
            metrics.request_seconds.labels(method, route, status).observe(time.monotonic() - started)
        return None

    def _admit(self, scope: Scope, is_api: bool) -> None:
        headers, settings = Headers(scope=scope), self._settings
        host = headers.get("host", "").lower()
        # Any site can point its own name at this machine, and its pages would then pass for ours.
        name = _host_name(host)
        if not (is_loopback(name) or name in (scope["server"][0], *settings.allowed_hosts)):
            raise HTTPException(400, "This is not a name of this server. Start it with --allow-host NAME.")
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "Other sites' pages may not use this server. Call it from a program.")
        if settings.api_key and (is_api or scope["path"].startswith("/metrics")):
            scheme, _, key = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(
                key.encode(), settings.api_key.encode()
            ):
                remedy = "The API key is missing or wrong. Send `Authorization: Bearer KEY`."
                raise HTTPException(401, remedy, {"WWW-Authenticate": "Bearer"})
        if is_api and self._open > settings.max_requests:
            remedy = f"{settings.max_requests} requests are already waiting. Try again in a moment."
            raise HTTPException(429, remedy, {"Retry-After": "1"})


def log_failure(error: BaseException) -> None:
    """An exception's message may quote a row, so only its type and place are logged."""
    log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))


def _host_name(host: str) -> str:
    """
    >>> [_host_name(host) for host in ("[::1]:8000", "localhost", "[")]
    ['::1', 'localhost', '']
    """
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _limited(scope: Scope, receive: Receive) -> Receive:
    """Refuse a large body by its stated length or, if it states none, as it arrives."""
    limit, received = MAX_UPLOAD_BYTES if scope["path"] == "/v1/sheets" else MAX_BODY_BYTES, 0

    def check(size: int) -> None:
        if size > limit:
            raise HTTPException(
                413, f"The limit is {limit // MB} MB. Send less, or use `prompttrans predict`."
            )

    async def receive_within_limit() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    check(int(Headers(scope=scope).get("content-length", 0)))
    return receive_within_limit
