"""What a job made, and why it ended, survive whatever happens around its end."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support.cluster import until
from tests.support.nodes import (
    configure,
    fork_server_of,
    home,
    output,
    run_job,
    start_job,
    supervisor_of,
    wait_for,
    write_script,
)
from torsion.mom.supervisor.records import run_record


@pytest.mark.parametrize("directory", ["$TMPDIR", "{work}/staged"])
def test_a_result_that_cannot_be_staged_out_is_kept(cluster, directory):
    work = cluster.work
    (work / "inputs").mkdir(exist_ok=True)
    directory = directory.format(work=work)
    staging = f"stagein={work}/staged@localhost:{work}/inputs"
    staging += f",stageout={directory}/result@localhost:/no/such/folder/"
    job = run_job(cluster, f"echo precious > {directory}/result; echo {directory}", "-W", staging)
    result = Path(job["out"].strip(), "result")
    assert f"{result} stays on the node" in job["comment"]
    assert result.read_text() == "precious\n"
    result.unlink()
    result.parent.rmdir()


def test_files_that_a_power_cut_brings_back_are_cleared_and_the_status_stays(start_cluster):
    cluster = start_cluster(nodes=1)
    job_id = start_job(cluster, f"echo; {wait_for(cluster.work / 'go')}; exit 3", "-r", "n")
    cluster.kill("pbs_mom@node1")
    (cluster.work / "go").touch()
    (path,) = map(str, (home(cluster) / "mom_priv/runs").glob("[0-9]*[0-9]"))
    obit = until(lambda: run_record.read(path).final_obit)
    record = run_record.read(path).record
    os.unlink(path)
    run_record.create(path, replace(record, boot="an earlier one"))
    run_record.finish(path, obit)
    os.mkdir(record.tmpdir)
    for each in record.files:
        Path(each).touch()
    cluster.up()
    job = cluster.wait(job_id)
    assert (job["exit_status"], "interrupted" in job.get("comment", "")) == ("3", False)
    assert not any(map(os.path.exists, (record.tmpdir, *record.files)))


@pytest.mark.skipif(not shutil.which("strace") or os.geteuid(), reason="needs strace and root")
def test_a_supervisor_that_dies_before_its_record_leaves_no_tmpdir(start_cluster):
    cluster = start_cluster(nodes=1)
    (scratch := cluster.work / "scratch").mkdir()
    configure(cluster, "node1", f"$tmpdir {scratch}")
    supervisors = [fork_server := fork_server_of(cluster), *fork_server.children()]
    killing = ["strace", "-f", "-e", "trace=fdatasync", "-e", "inject=fdatasync:signal=KILL"]
    killing += [f"--attach={each.pid}" for each in supervisors]
    with subprocess.Popen(killing, stderr=subprocess.PIPE, text=True) as strace:
        for _ in supervisors:
            strace.stderr.readline()
        job_id = cluster.submit("true")
        assert cluster.wait(job_id)["exit_status"] == "0"  # under a new fork server
        strace.terminate()
    assert list(scratch.iterdir()) == []


def test_a_result_that_was_never_made_keeps_nothing(cluster):
    job = run_job(cluster, "echo $TMPDIR", "-W", f"stageout=$TMPDIR/out@localhost:{cluster.work}")
    assert "to stage out" in job["comment"]
    assert not Path(job["out"].strip()).exists()


def test_a_stale_attempt_leaves_the_next_ones_staged_input(cluster):
    work = cluster.work
    (work / "source").write_text("data\n")
    script = f"echo $TORSION_RUN; {wait_for(work / 'read')}; cat {work}/input"
    job_id = start_job(cluster, script, "-W", f"stagein={work}/input@localhost:{work}/source")
    stale = supervisor_of(cluster, job_id)
    stale.suspend()
    cluster.run("qrerun", "-f", job_id)
    until(lambda: output(cluster, job_id).endswith(".2\n"))
    stale.resume()
    until(lambda: not list(cluster.dir.glob(f"nodes/*/mom_priv/runs/{job_id.split('.')[0]}.*.1")))
    (work / "read").touch()
    cluster.wait(job_id)
    assert output(cluster, job_id).endswith("data\n")


@pytest.mark.parametrize("afterwards", ["sleep 600", "exit 1"])
def test_a_memory_kill_on_another_node_gives_its_status_and_figures(cluster, afterwards):
    over_limit = "pbs_tmrsh node2 'head -c 300M /dev/zero | tail'"
    job = run_job(cluster, f"{over_limit}; {afterwards}", "-l", "nodes=node1+node2,mem=160mb")
    assert (job["exit_status"], "memory limit" in job["comment"]) == ("-10", True)
    assert "exceeded limit 81920kb" in job["err"]


def test_a_memory_kill_on_another_node_reaches_stderr_when_nothing_waits_there(cluster):
    over_limit = "pbs_tmrsh node2 'setsid -f sh -c \"head -c 300M /dev/zero | tail\"'"
    script = f"{over_limit} >/dev/null 2>&1; sleep 600"
    job = run_job(cluster, script, "-l", "nodes=node1+node2,mem=160mb")
    assert job["exit_status"] == "-10"
    assert re.fullmatch(r"=>> PBS: job killed: mem \d+kb exceeded limit 81920kb\n", job["err"])


def test_a_job_that_has_ended_is_not_run_again_if_its_node_dies_while_copying(start_cluster):
    cluster = start_cluster(nodes=1)
    copying = cluster.work / "copying"
    body = f"[ -e {copying} ] && exit; env > {copying}.new; mv {copying}.new {copying}; sleep 600"
    copier = write_script(cluster.work / "copier", body)
    configure(cluster, "node1", f"$rcpcmd {copier}", without=("$usecp",))
    script = f"echo precious; {wait_for(cluster.work / 'go')}; exit 3"
    job_id = cluster.submit(script, "-v", "LD_LIBRARY_PATH=/conda/lib")
    supervisor = supervisor_of(cluster, job_id)
    (cluster.work / "go").touch()
    until(copying.exists)
    supervisor.send_signal(signal.SIGKILL)
    job = cluster.wait(job_id)
    assert (job["exit_status"], job["start_count"]) == ("3", "1")
    kept = home(cluster) / f"undelivered/{job_id}.OU"
    assert (kept.read_text(), str(kept) in job["comment"]) == ("precious\n", True)
    assert "/conda/lib" not in copying.read_text()
