"""A requeued job waits for its parent, on a live cluster whose history holds them both."""

from tests.support.cluster import until


def test_a_job_that_is_requeued_before_its_failed_parent_runs_only_after_that_succeeds(cluster):
    cluster.qmgr("set server keep_completed = 0")
    parent = cluster.submit("test -e $PBS_O_WORKDIR/mended")
    child = cluster.submit("touch $PBS_O_WORKDIR/ran", "-W", f"depend=afterok:{parent}")
    assert cluster.wait(child)["exit_status"] == "271"
    until(lambda: not cluster.run("qstat").stdout)

    cluster.run("job", "requeue", child)
    held = cluster.job(child)
    assert (held["job_state"], held["depend"]) == ("H", f"afterok:{parent}")
    assert "job requeue 1" in held["comment"]
    assert not (cluster.work / "ran").exists()

    (cluster.work / "mended").touch()
    cluster.run("job", "requeue", parent)
    assert cluster.wait(child)["exit_status"] == "0"
    assert (cluster.work / "ran").exists()


def test_jobs_that_are_requeued_together_run_parents_first_in_whatever_order_named(cluster):
    log = "$PBS_O_WORKDIR/order"
    parent = cluster.submit(f"echo parent starts >>{log}; sleep 1; echo parent ends >>{log}; false")
    child = cluster.submit(f"echo child >>{log}; false", "-W", f"depend=afterany:{parent}")
    cluster.wait(child)

    cluster.run("job", "requeue", child, parent)
    cluster.wait(parent)
    cluster.wait(child)
    lines = (cluster.work / "order").read_text().splitlines()
    assert lines == ["parent starts", "parent ends", "child"] * 2
