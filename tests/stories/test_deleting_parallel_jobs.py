"""qdel of a job that has several nodes, whose obits arrive in any order."""

import pytest

from tests.support.nodes import start_job


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("trap", ["", "trap 'exit 3' TERM; "])
def test_a_deleted_job_has_the_same_exit_status_on_any_number_of_nodes(cluster, trap, nodes):
    script = f"{trap}echo started; sleep 600 & wait"
    job_id = start_job(cluster, script, "-S", "/bin/sh", "-l", f"nodes={nodes}")
    cluster.run("qdel", job_id)
    assert cluster.wait(job_id)["exit_status"] == "271"
