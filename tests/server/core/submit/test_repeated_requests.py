"""A request that was accepted once is checked again as soon as anything it depends on changes."""

import pytest

from tests.support.counting import lines_run_by
from tests.support.server import Server, job

_REQUEST = "nodes=1:ppn=4,walltime=1:00:00"


@pytest.mark.parametrize(
    "change",
    [
        "set queue batch resources_max.walltime = 00:10:00",
        "set server resources_max.ncpus = 2",
        "set node n1 np = 2\nset node n2 np = 2",
    ],
)
def test_the_same_request_is_refused_after_a_change_that_forbids_it(change):
    server = Server()
    server.submit(_REQUEST)
    server.qmgr(change)
    server.refused(job(_REQUEST))


def test_the_same_request_gets_the_new_defaults():
    server = Server()
    server.submit(_REQUEST)
    server.qmgr("set queue batch resources_default.mem = 1gb")
    assert server.state.jobs[server.submit(_REQUEST)].spec.resources["mem"] == "1gb"


def test_a_request_like_an_earlier_one_is_less_work():
    server = Server()
    server.submit("walltime=5")
    first, again = (lines_run_by(lambda: server.submit(_REQUEST)) for _ in range(2))
    assert again < 0.8 * first
