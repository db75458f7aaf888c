"""Checks each request's size and origin, adds security headers to the reply, and logs it."""

import traceback
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from torsion.runtime.logs import EventBit, Log
from torsion.web.errors import problem

MAX_BODY_BYTES = 2 << 20
_TOO_LARGE = (
    f"the request is over the limit of {MAX_BODY_BYTES >> 20} MB; add tasks in several requests, "
    "and keep a script's data in a file of its own"
)
_SAFE_METHODS = ("GET", "HEAD")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class RequestMiddleware:
    def __init__(self, app: ASGIApp, url: str, log: Log) -> None:
        self._app = app
        self._public_host = urlsplit(url).netloc.lower().removesuffix(":443")
        self._log = log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received, answered = 0, False

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered, headers = True, MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
                self._log_request(scope, message["status"])
            await send(message)

        try:
            await self._app_or_refusal(scope)(scope, receive_within_limit, send_with_headers)
        except Exception:
            self._log.error(traceback.format_exc())
            if not answered:
                reply = problem(500, "internal error; the details are in the head's web_logs")
                await reply(scope, receive, send_with_headers)

    def _app_or_refusal(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return problem(413, _TOO_LARGE)
        origin, ours = headers.get("origin"), (self._public_host, headers.get("host"))
        if (
            origin
            and scope["method"] not in _SAFE_METHODS
            and origin.partition("://")[2] not in ours
        ):
            return problem(403, f"a page of {origin[:100]} may not act here", "cross_site")
        return self._app

    def _log_request(self, scope: Scope, status: int) -> None:
        """Logs changes and failures, but never a header, query or body, which may hold secrets."""
        refused = status in (401, 403)
        if refused or status >= 500 or scope["method"] not in _SAFE_METHODS:
            event = EventBit.SECURITY if refused else EventBit.ADMIN
            address = (scope["client"] or ("",))[0]
            text = f"{scope['method'][:16]} {scope['path'][:200]} {status}"
            self._log.write(event, "Req", address, text)
