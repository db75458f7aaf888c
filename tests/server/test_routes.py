"""The table of requests is complete, and agrees with the requests' own types."""

import inspect
from typing import get_args, get_type_hints

import pytest

from tests.support.server import composed, job, ref
from torsion.model.job.ids import JobRef
from torsion.protocol.client import requests
from torsion.protocol.client.task_requests import CreateJobs
from torsion.server.routes import ROUTES, Route, RouteKind

each_type = pytest.mark.parametrize("body", get_args(requests.Body), ids=lambda t: t.__name__)


def test_every_type_of_request_has_a_row():
    assert set(ROUTES) == set(get_args(requests.Body))


@each_type
def test_a_row_has_the_kind_that_clients_expect_of_its_request(body):
    route = ROUTES[body]
    assert route.is_query == issubclass(body, requests.Query)
    assert (route.kind is RouteKind.FORWARDED) == issubclass(body, requests.Question)


@each_type
def test_a_handler_takes_its_own_request_in_the_way_that_its_kind_says(body):
    route = ROUTES[body]
    arguments = list(inspect.signature(route.handler).parameters.values())
    assert arguments[-1].annotation is body
    assert len(arguments) == (3 if route.kind in (RouteKind.CHANGE, RouteKind.QUERY) else 4)
    assert inspect.iscoroutinefunction(route.handler) == (route.kind is RouteKind.HISTORY_QUERY)


@each_type
def test_no_job_that_a_request_names_is_left_out_of_its_row(body):
    """Such a job would be found while qstat lists it, and no longer once it is in the history."""
    hints = get_type_hints(body)
    naming = {name for name, hint in hints.items() if JobRef in (hint, *get_args(hint))}
    names_others = bool(naming - {"job"}) or hasattr(body, "depend")
    assert ROUTES[body].job == ("job" in naming)
    assert (ROUTES[body].other_jobs is not Route._field_defaults["other_jobs"]) == names_others


@pytest.mark.parametrize(
    "body",
    [
        job(depend="afterok:7"),
        composed(depend="afterok:7"),
        CreateJobs((composed(), composed(depend="afterok:7"))),
        requests.AlterJob(ref(1), depend="afterok:7"),
        requests.OrderJob(ref(1), other=ref(7)),
        requests.ListJobs((ref(7),)),
    ],
    ids=lambda body: type(body).__name__,
)
def test_a_row_finds_the_other_jobs_that_its_request_names(body):
    assert list(ROUTES[type(body)].other_jobs(body)) == [7]
