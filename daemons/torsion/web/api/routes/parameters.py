"""Defines the parameters that several routes take, and refuses those that a route does not."""

import re
from typing import Annotated

from fastapi import HTTPException, Path, Query, Request
from pydantic import AwareDatetime, BeforeValidator

from torsion.client.bodies import LARGEST_NUMBER
from torsion.model.errors import listed
from torsion.protocol.client.task_requests import MAX_LISTED
from torsion.protocol.client.task_views import Phase, Status

LARGEST_JOB = 10**15 - 1
TASK = "/jobs/{job}/tasks/{task}"
SUBTASK = TASK + "/subtasks/{sub}"


async def refuse_unread(request: Request) -> None:
    """FastAPI skips what a route does not read, so `cancel?task=3` would cancel the whole job."""
    route = request.scope["route"]
    known = [parameter.alias for parameter in route.dependant.query_params]
    for name in request.query_params:
        if name not in known:
            advice = f"this route takes {listed(known)}"
            raise HTTPException(422, f"{name[:100]}: there is no such parameter; {advice}")
    if not route.body_field and (await request.body()).strip() not in (b"", b"{}", b"null"):
        raise HTTPException(422, "this route takes no body; see /api/v1/openapi.json")


def _dated(text: str) -> str:
    """Pydantic would take any number, such as a year, as seconds since 1970."""
    if not re.match(r"\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d", text):
        raise ValueError("write a time as 2026-01-31T09:00:00Z")
    return text


JobId = Annotated[int, Path(ge=0, le=LARGEST_JOB)]
TaskId = Annotated[int, Path(ge=1, le=LARGEST_NUMBER)]
SubtaskId = Annotated[int, Path(ge=0, le=LARGEST_NUMBER, description="0 for a basic task.")]
States = Annotated[tuple[Phase, ...], Query(description="Any of these. Repeat it for several.")]
Statuses = Annotated[tuple[Status, ...], Query(description="Any of these. Repeat it for several.")]
Limit = Annotated[int, Query(ge=1, le=MAX_LISTED)]
Since = Annotated[
    Annotated[AwareDatetime, BeforeValidator(_dated)] | None,
    Query(description="Created then or later."),
]
