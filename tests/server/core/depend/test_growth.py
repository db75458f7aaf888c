"""Dependencies cost in proportion to their number: in lines run, and in bytes stored and logged."""

import msgspec
import pytest
from msgspec.structs import replace

from tests.support.counting import lines_run_by
from tests.support.server import Server, ref
from torsion.model.job.dependency import Dependency
from torsion.protocol.client.requests import DeleteJob, HoldJob, ReleaseJob
from torsion.protocol.store.tables import Table
from torsion.server import router


class Measured(Server):
    bytes_written = 0

    def _commit(self):
        take = self.state.take

        def measured():
            outcome = take()
            rows = [change.row for change in outcome.commit.changes]
            self.bytes_written += len(msgspec.msgpack.encode((rows, outcome.commit.writes)))
            return outcome

        self.state.take = measured
        super()._commit()
        del self.state.take


def naming(kind, parents):
    return ":".join((kind, *map(str, parents)))


def finish_all(server, number, members):
    for _ in range(members):
        server.finish(number)


def many_parents(server, size):
    parents = [server.submit() for _ in range(size)]
    child = server.submit(depend=naming("afterok", parents))
    for parent in parents:
        server.row(parent)
        server.finish(parent)
    return [child]


def many_parents_deleted(server, size):
    parents = [server.submit() for _ in range(size)]
    child = server.submit(depend=naming("afterany", parents))
    for parent in parents:
        server.ok(DeleteJob(ref(parent)))
    return [child]


def many_parents_of_a_job_that_changes(server, size):
    [child] = many_parents(server, size)
    for _ in range(size):
        server.ok(HoldJob(ref(child)))
        server.ok(ReleaseJob(ref(child)))
    return [child]


def many_that_come_before(server, size):
    child = server.submit(depend=f"on:{size}")
    for parent in [server.submit(depend=f"beforeok:{child}") for _ in range(size)]:
        server.finish(parent)
    return [child]


def many_members_by_name(server, size):
    array = server.submit(array=f"1-{size}")
    child = server.submit(depend=naming("afterok", (f"{array}[{n + 1}]" for n in range(size))))
    finish_all(server, array, size)
    return [child]


def children_of_an_array(term):
    def story(server, size):
        array = server.submit(array=f"1-{size}")
        children = [server.submit(depend=term.format(array, n + 1)) for n in range(size)]
        finish_all(server, array, size)
        return children

    return pytest.param(story, id=term)


@pytest.mark.parametrize(
    "story",
    [
        many_parents,
        many_parents_deleted,
        many_parents_of_a_job_that_changes,
        many_that_come_before,
        many_members_by_name,
        children_of_an_array("afterok:{}[]"),
        children_of_an_array("afterok:{}[{}]"),
        children_of_an_array("afterokarray:{}[][{}]"),
        children_of_an_array("afterstartarray:{}[][{}]"),
    ],
)
def test_five_times_the_dependencies_cost_five_times_as_much(story):
    def cost(size):
        server, children = Measured(), []
        lines = lines_run_by(lambda: children.extend(story(server, size)))
        while router.settle_dependencies(server.state):
            pass
        server.wait(0)
        server.check()
        assert all(server.state.jobs[child].eligible for child in children)
        return lines, server.bytes_written

    (few_lines, few_bytes), (lines, written) = cost(64), cost(320)
    assert lines < 5.3 * few_lines
    assert written < 5.3 * few_bytes


def test_one_end_does_bounded_work_for_its_many_dependants(server):
    parent = server.submit()
    children = [server.submit(depend=f"afterok:{parent}") for _ in range(500)]
    server.finish(parent)
    assert sum(server.state.jobs[child].eligible for child in children) == 200
    server.restart()
    server.wait(10)
    assert all(server.state.jobs[child].eligible for child in children)


def test_what_is_met_is_remembered_after_its_jobs_have_gone_and_the_server_has_restarted(server):
    parents = [server.submit() for _ in range(100)]
    child = server.submit(depend=naming("afterok", parents))
    for parent in parents[:-2]:
        server.finish(parent)
    server.wait(300)
    server.history.clear()
    server.restart()
    assert server.row(child).depend == "afterok:99.head:100.head"
    assert "afterok:99.head and 1 more" in server.comment(child)
    for number in (99, 100, child):
        server.finish(number)
    server.wait(300)
    assert len(server.history[child].dependencies) == 100
    assert server.rows[Table.CONDITIONS] == {}


def test_an_earlier_releases_row_with_all_its_dependencies_goes_on_waiting(server):
    parents = [server.submit() for _ in range(100)]
    child = server.state.jobs[server.submit()]
    stored = tuple(Dependency("afterok", each, met=each < 99) for each in parents)
    server.rows[Table.JOBS][child.key] = msgspec.msgpack.encode(replace(child, dependencies=stored))
    server.restart()
    assert len(server.rows[Table.JOBS][child.key]) < 500
    for parent in (99, 100):
        assert server.status(child.number) == ("H", None)
        server.finish(parent)
    assert server.status(child.number) == ("Q", None)
