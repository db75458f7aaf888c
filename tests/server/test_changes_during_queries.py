"""The server goes on deciding while a query reads Redis, and the query is still answered."""

import pytest

from tests.support.server import Server
from torsion.model.job.dependency import DEPENDENCIES_PER_PAGE


@pytest.mark.parametrize(("kind", "array"), [("afterany", ""), ("aftercorr", "1-1")])
def test_a_job_is_shown_although_the_last_of_its_many_parents_ends_meanwhile(kind, array):
    async def read_after_that_end(keys):
        server.finish(last)
        return await read(keys)

    server = Server()
    *others, last = [server.submit(array=array) for _ in range(DEPENDENCIES_PER_PAGE + 1)]
    parents = ":".join(f"{each}[]" if array else str(each) for each in (*others, last))
    child = server.submit(array=array, depend=f"{kind}:{parents}")
    for each in others:
        server.finish(each)
    read, server.history_store.member_runs = server.history_store.member_runs, read_after_that_end

    [subtask] = server.subtasks(child)
    assert subtask.reason
    assert server.status(child)[0] == "Q"
