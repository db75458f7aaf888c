"""What the Job Manager's views cost the server, counted in lines run and in round trips."""

from functools import partial

import pytest

from tests.support.counting import lines_run_by
from tests.support.server import ANA, BEN, ROOT, Server, ref
from torsion.protocol.client.balances import ListBalances
from torsion.protocol.client.history import ReadPipeline
from torsion.protocol.client.requests import Describe, ListNodes
from torsion.protocol.client.task_requests import BrowseJobs, ListSubtasks, ListTasks, ViewJob
from torsion.protocol.client.task_views import Status
from torsion.server.core.queries import task_queries

SCALE = 100  # A thousand jobs stand for 100,000, with batches that are as much smaller.
SEARCHES = (
    (ROOT, {"name": "absent"}),
    (ROOT, {"users": ("ben",)}),
    (ROOT, {"queue": "absent"}),
    (ROOT, {"statuses": (Status.HELD,)}),
    (ROOT, {"statuses": (Status.FAILED,)}),
    (ROOT, {"statuses": (Status.RUNNING, Status.SUSPENDED, Status.EXITING)}),
    (BEN, {}),
)


@pytest.fixture(scope="module")
def backlogs():
    servers = Server(), Server()
    for server, count in zip(servers, (100, 100_000 // SCALE), strict=True):
        for _ in range(count):
            server.submit()
    return servers


@pytest.mark.parametrize(
    "query",
    [
        BrowseJobs(limit=50),
        BrowseJobs(limit=50, statuses=(Status.QUEUED,)),
        BrowseJobs(limit=50, cursor=60),
        BrowseJobs(limit=1, cursor=1, owners=True),
        ViewJob(ref(70)),
        ListTasks(ref(70)),
        ListSubtasks(ref(70)),
        ReadPipeline((ref(70),)),
        Describe(),
        ListNodes(),
        ListBalances(),
    ],
    ids=repr,
)
def test_a_view_costs_no_more_with_a_longer_queue(backlogs, query, monkeypatch):
    monkeypatch.setattr(task_queries, "VISITS", 100)
    few, many = (lines_run_by(partial(server.query, query, ANA)) for server in backlogs)
    assert many < 1.1 * few + 20


@pytest.mark.parametrize(("who", "filters"), SEARCHES)
def test_a_search_with_no_match_takes_four_answers_that_only_glance_at_each_job(
    backlogs, monkeypatch, who, filters
):
    monkeypatch.setattr(task_queries, "VISITS", task_queries.VISITS // SCALE)
    pages, lines = [], 0
    while not pages or pages[-1].cursor:
        query = BrowseJobs(cursor=pages[-1].cursor if pages else 0, **filters)
        lines += lines_run_by(lambda query=query: pages.append(backlogs[1].query(query, who)))
    assert [page.jobs for page in pages] == [[]] * 4
    assert lines < 8 * len(backlogs[1].state.jobs)
