"""Many jobs in one request."""

from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from tests.support.server import Server, composed
from torsion.model.job.task_definition import MAX_BATCH, TaskDefinition
from torsion.protocol.client.task_requests import CreateJobs
from torsion.server.core.submit import validation

ONE = composed(TaskDefinition("true"))


def test_a_batch_is_one_commit_and_a_repeat_of_it_makes_no_more_jobs():
    server, batch = Server(), CreateJobs((ONE, ONE, replace(ONE, depend="afterok:1:2")))
    before = server.commits
    first = server.ask(batch, request_id="once")
    assert [each.job for each in (first, *first.rest)] == [1, 2, 3]
    assert server.commits == before + 1
    server.restart()
    assert server.ask(batch, request_id="once") == first
    assert [job.eligible for job in server.state.jobs.values()] == [True, True, False]


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        ((), "the batch has no job"),
        ((ONE, replace(ONE, queue="none")), "job 2 of these: "),
        ((ONE,) * 4, "job 4 of these: "),
        ((ONE,) * (MAX_BATCH + 1), "101 jobs, and the limit is 100"),
        ((composed(*[TaskDefinition("true")] * 501),) * 2, "1002 tasks, and the limit is 1000"),
        ((replace(ONE, depend="afterok" + ":1" * 5001),) * 2, "10002 dependencies"),
    ],
)
def test_a_refused_batch_leaves_no_job(batch, cause):
    server = Server()
    server.qmgr("set server max_user_jobs = 3")
    assert cause in server.refused(CreateJobs(batch)).detail
    assert server.submit() == 1


def test_each_job_is_filed_once_and_equal_options_are_checked_once(monkeypatch):
    server = Server()
    filed, checked = Mock(wraps=server.state.index.replace_job), Mock(wraps=validation.checked_spec)
    monkeypatch.setattr(server.state.index, "replace_job", filed)
    monkeypatch.setattr(validation, "checked_spec", checked)
    server.ok(CreateJobs((ONE,) * 9 + (composed(TaskDefinition("true"), priority=7),)))
    assert (filed.call_count, checked.call_count) == (10, 2)
    assert [job.spec.priority for job in server.state.jobs.values()] == [0] * 9 + [7]
