"""Turns every error into a JSON Problem, with an HTTP status and the cause."""

from http import HTTPMethod, HTTPStatus

import msgspec
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Match

from torsion.client.bodies import Problem
from torsion.commands.framework.call import NoAnswer, cause
from torsion.model.errors import Code, Failure, Refused
from torsion.model.text import one_line

_NAMES = {
    400: "unreadable",
    401: "not_signed_in",
    403: "forbidden",
    404: "not_found",
    405: "wrong_method",
    413: "too_large",
    422: "invalid",
    429: "too_many",
    500: "internal",
    503: "unavailable",
}
_STATUSES = {
    401: (Code.BAD_TOKEN,),
    403: (Code.UNAUTHORIZED, Code.BAD_HOST, Code.BAD_USER, Code.QUEUE_DENIED, Code.READ_ONLY),
    404: (Code.UNKNOWN_JOB,),
    409: (
        *(Code.BAD_STATE, Code.JOB_RUNNING, Code.NOT_RERUNNABLE, Code.QUEUE_DISABLED),
        *(Code.QUEUE_FULL, Code.USER_QUEUE_FULL),
    ),
    500: (Code.INTERNAL,),
    503: (Code.UNAVAILABLE,),
}
_MOST_MISTAKES = 5


class FormFailure(Failure):
    """A form's value is wrong, and the server was not asked."""

    def __init__(self, message: str, field: str) -> None:
        super().__init__(message)
        self.field = field


def problem(
    status: int, message: str, error: str = "", code: int | None = None, field: str = ""
) -> Response:
    text = one_line(message).encode(errors="backslashreplace").decode()
    body = Problem(
        error=error or _NAMES.get(status, "refused"),
        message=text,
        code=code,
        field=field.encode(errors="replace").decode() or None,
    )
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return Response(msgspec.json.encode(body), status, headers, "application/json")


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(Refused)
    async def refused(_: Request, error: Refused) -> Response:
        status = next((each for each, codes in _STATUSES.items() if error.code in codes), 422)
        name = "" if status == 401 else error.code.name.lower()
        return problem(status, cause(error), name, error.code, error.field)

    @app.exception_handler(Failure)
    async def failed(_: Request, error: Failure) -> Response:
        field = error.field if isinstance(error, FormFailure) else ""
        return problem(503 if isinstance(error, NoAnswer) else 422, str(error), field=field)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        mistakes = []
        for each in error.errors()[:_MOST_MISTAKES]:
            where = ".".join(map(str, each["loc"][1:] or each["loc"]))[:100]
            if each["type"] == "json_invalid":
                return problem(400, f"the body is not JSON at {where}: {each['ctx']['error']}")
            if isinstance(each["input"], bytes):
                return problem(400, "send the body with Content-Type: application/json")
            if each["type"] == "unexpected_keyword_argument":
                each["msg"] = "there is no such field"
            elif each["type"] != "missing" and request.scope["route"].name != "sign_in":
                where += f" = {each['input']!r:.60}"
            mistakes.append(f"{where}: {each['msg']}")
        first = ".".join(map(str, error.errors()[0]["loc"][1:]))[:100]
        return problem(422, "; ".join(mistakes), field=first)

    @app.exception_handler(HTTPException)
    async def other(request: Request, error: HTTPException) -> Response:
        message = error.detail
        if message == HTTPStatus(error.status_code).phrase:
            asked = f"{request.method[:16]} {request.scope['path'][:100]}"
            message = f"there is no {asked}; /api/v1/openapi.json lists what there is"
        reply = problem(error.status_code, message)
        if error.status_code == 405:  # Starlette would list only the first route's methods.
            reply.headers["Allow"] = ", ".join(_methods_of(request))
        return reply


def _methods_of(request: Request) -> list[str]:
    def is_served(method: str) -> bool:
        scope = {**request.scope, "method": method}
        return any(route.matches(scope)[0] is Match.FULL for route in request.app.routes)

    return list(filter(is_served, HTTPMethod))
