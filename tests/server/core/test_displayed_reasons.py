"""A reason is for people to read. No decision of the server or the scheduler depends on it."""

import ast
from pathlib import Path

import msgspec
import pytest

import torsion
from tests.server.core.nodes.test_restore import restored, running
from tests.support.server import ROOT, ref
from torsion.model.job.ids import RunId
from torsion.model.job.run import EndKind, Obit
from torsion.model.job.task_definition import TaskDefinition
from torsion.model.reasons import because
from torsion.protocol.client import requests
from torsion.protocol.client.task_requests import Requeue
from torsion.protocol.mom import KillRun
from torsion.protocol.store.tables import Table

# These choose words, or give an earlier release's records the state that they lack.
MAY_READ_REASONS = {
    "server/core/packing.py",  # keeps the kind in an outline, for squeue to show
    "server/core/earlier_rows.py",
    "server/core/queries/job_queries.py",  # It only passes the kind on, for squeue to show.
    "server/core/queries/comments.py",
    "sched/explain/family_reasons.py",
    "sched/explain/node_reasons.py",
    "sched/explain/pending_reasons.py",
}
LATER_FIELDS = ("restored", "server_hold", "stop_is_failure", "skipped")


def test_no_decision_reads_the_kind_of_a_reason():
    root = Path(torsion.__file__).parent
    readers = {
        str(path.relative_to(root))
        for package in ("server", "sched", "model", "protocol")
        for path in (root / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute)
        and node.attr == "kind"
        and ast.unparse(node.value).endswith(("reason", "cause", "stopped"))
    }
    assert readers == MAY_READ_REASONS


def as_first_released(job):
    """The encoded job, without the fields that the first release did not have."""
    row = msgspec.msgpack.decode(job)
    for record in (row, *row["tasks"]):
        for name in LATER_FIELDS:
            record.pop(name, None)
    return msgspec.msgpack.encode(row)


def upgrade(server):
    rows = server.rows[Table.JOBS]
    rows.update({key: as_first_released(row) for key, row in rows.items()})
    for number, job in server.history.items():
        old = as_first_released(msgspec.msgpack.encode(job))
        server.history[number] = msgspec.msgpack.decode(old, type=type(job))
    server.restart()


@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize("heard_first", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        requests.HoldJob(ref(1), kinds="s"),
        requests.HoldJob(ref(1), kinds="u"),
        requests.ReleaseJob(ref(1), kinds="u"),
        requests.ReleaseJob(ref(1), kinds="o"),
        requests.AlterJob(ref(1), holds="s"),
    ],
)
def test_no_change_of_holds_kills_a_job_that_started_after_the_backup(
    server, change, heard_first, upgraded
):
    run = RunId(server.submit(), 1, 0, 1)
    server = restored(server)
    if heard_first:
        server.beat("n1", [running(run)])
    if upgraded:
        upgrade(server)
    server.ok(change, ROOT)
    server.beat("n1", [running(run)])
    assert server.take_orders(KillRun) == []
    assert server.state.nodes["n1"].unknown_slots == (0,)
    assert server.propose(1) is None
    server.beat("n1", [running(run, obit=Obit(EndKind.EXITED, 5))])
    assert "ended with status 5" in server.comment(1)
    server.ok(requests.ReleaseJob(ref(1), kinds="uos"), ROOT)
    assert server.propose(1)


def test_a_restored_job_that_still_runs_cannot_be_released_but_can_be_deleted(server):
    run = RunId(server.submit(), 1, 0, 1)
    server = restored(server)
    server.beat("n1", [running(run)])
    assert "run twice" in server.refused(requests.ReleaseJob(ref(1), kinds="uo"), ROOT).detail
    server.ok(requests.DeleteJob(ref(1)))
    server.beat("n1", [running(run)])
    assert len(server.take_orders(KillRun)) == 1
    server.ok(Requeue(ref(1)), ROOT)
    assert server.propose(1)


def test_the_cause_of_the_servers_hold_is_shown_for_as_long_as_that_hold_lasts(server):
    number = server.submit()
    for _ in range(2):
        server.end(server.propose(number), kind=EndKind.CANNOT_START, reason=because("test"))
    server.ok(requests.HoldJob(ref(number), kinds="s"), ROOT)
    assert "could not start" in server.comment(number)
    server.ok(requests.ReleaseJob(ref(number)))
    assert "qrls -h s" in server.comment(number)


@pytest.mark.parametrize("seconds", [0, 300])
def test_an_earlier_releases_skipped_task_comes_back_with_the_one_that_failed(server, seconds):
    number = server.compose(TaskDefinition("a", "a"), TaskDefinition("b", "b", depends_on=("a",)))
    server.finish(number, 1)
    server.wait(seconds)
    upgrade(server)
    server.ok(Requeue(ref(number), task=1))
    assert server.phases(number) == "Queued Queued"


@pytest.mark.parametrize("seconds", [0, 300])
def test_an_earlier_releases_job_that_was_stopped_by_a_failure_has_failed(server, seconds):
    number = server.compose(TaskDefinition("a"), TaskDefinition("b"), fail_on_task_failure=True)
    server.finish(number, 1)
    server.wait(seconds)
    upgrade(server)
    assert server.overview(number).phase == "Failed"
