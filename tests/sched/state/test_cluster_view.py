"""Which of the server's commits call for a new cycle."""

import pytest

from tests.support.packing import pack_all, sample
from tests.support.server import Server
from torsion.sched.policy.cycle import run_cycle


@pytest.fixture
def server():
    """Its `outdates` says whether the commits of an action put the last cycle out of date."""
    server, results = Server(), []
    apply = server.view.apply
    server.view.apply = lambda changes: results.append(apply(changes))

    def outdates(action):
        results.clear()
        action()
        return any(results)

    server.outdates = outdates
    return server


def test_a_submission_a_start_and_an_end_call_for_a_cycle_but_a_script_beginning_does_not(server):
    assert server.outdates(server.submit)
    assert server.outdates(server.schedule)
    [run] = server.state.runs.values()
    assert not server.outdates(lambda: server.up(run.id, run.parts[0].node))
    assert server.outdates(lambda: server.end(run.id))
    assert server.outdates(lambda: server.qmgr("set server backfill_depth=3"))


def test_packing_calls_for_a_cycle_only_if_it_undoes_the_starts_that_one_assumed(server):
    server.ok(sample(1))
    assert not server.outdates(lambda: pack_all(server))
    assert not server.state.jobs.rows

    server.ok(sample(2))
    assert run_cycle(server.view, server.state.now).placements
    assert server.outdates(lambda: pack_all(server))
