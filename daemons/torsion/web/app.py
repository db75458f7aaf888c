"""Builds the application: the REST API, the metrics, and the page's files."""

import os
from typing import Any

from fastapi import Depends, FastAPI
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

import torsion.web
from torsion import __version__
from torsion.client.bodies import Problem
from torsion.runtime.logs import Log
from torsion.runtime.settings import Settings, WebSettings
from torsion.web.api.routes import cluster, jobs, metrics, output, repairs, sessions, tasks
from torsion.web.api.routes.parameters import refuse_unread
from torsion.web.api.zones import note_zone
from torsion.web.auth import WebContext
from torsion.web.errors import explain_errors
from torsion.web.middleware import RequestMiddleware
from torsion.web.sign_in.site import SiteSignIn
from torsion.web.stats.load_history import LoadHistory

PREFIX = "/api/v1"
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Refused, and nothing was done"},
    "5XX": {"model": Problem, "description": "The message says what is missing"},
}


def build_app(settings: Settings, web: WebSettings, log: Log, history: LoadHistory) -> ASGIApp:
    app = FastAPI(
        title="Torsion",
        summary="Jobs, tasks and sweeps on a batch cluster, with the rights of the token's user.",
        version=__version__,
        openapi_url=f"{PREFIX}/openapi.json",
        docs_url=None,  # those pages load their scripts from outside
        redoc_url=None,
        redirect_slashes=False,
        responses=_PROBLEMS,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.context = WebContext(settings, web, history, SiteSignIn(web, log))
    explain_errors(app)
    for routes in (sessions, jobs, tasks, output, repairs, cluster):
        app.include_router(
            routes.router, prefix=PREFIX, dependencies=[Depends(refuse_unread), Depends(note_zone)]
        )
    app.include_router(metrics.router)
    app.router.default = _page(otherwise=app.router.not_found)
    return RequestMiddleware(app, web.url, log)


def _page(otherwise: ASGIApp) -> ASGIApp:
    # Links are not resolved, since the path may lead through /proc/self/fd: see `leave_root`.
    directory = os.path.join(torsion.web.__path__[0], "page")
    files = StaticFiles(directory=directory, html=True, follow_symlink=True)
    return lambda scope, receive, send: (
        files if scope["method"] in ("GET", "HEAD") else otherwise
    )(scope, receive, send)
