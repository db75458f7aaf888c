"""Containers in a job, run by a directory's user from an image on the file server."""

from collections import Counter
from pathlib import Path

import pytest

from tests.support.lab import on, put
from tests.support.site_hosts import ANA, NODES, Job, run_job, wait_on

RECIPE = Path(__file__).parents[1] / "files/mpi-image.sh"
EXEC = "apptainer exec ~/mpi.sif"
# Only the image has /opt/hello.
RANK = "sh -c 'grep -q \"^0::.*/job-${PBS_JOBID%%.*}[.]\" /proc/self/cgroup && exec /opt/hello'"


@pytest.fixture(scope="module", autouse=True)
def _image():
    put("node1", "mpi-image.sh", RECIPE.read_text(), ANA)
    on("node1", "bash mpi-image.sh /srv/repo/bin/hello.openmpi mpi.sif", ANA)


def test_mpi_ranks_in_containers_span_the_nodes_inside_the_jobs_cgroups():
    output = run_job(f"mpirun {EXEC} {RANK}", "-l nodes=2")
    greetings = Counter(line.partition(" of ")[2] for line in output.splitlines())
    assert [greetings[f"2 on {node}"] for node in NODES] == [1, 1], output


def test_a_container_is_held_to_its_jobs_memory():
    job = Job(f"{EXEC} sh -c 'echo began; head -c 400M /dev/zero | tail'", "-l mem=150mb")
    assert (job.ended()["exit_status"], "began" in job.output()) == ("-10", True)


def test_a_deleted_jobs_container_can_use_its_image_to_the_end_and_leaves_no_mount():
    program = 'trap "echo saved | tail; exit" TERM; echo began; sleep 600 & wait'
    job = Job(f"{EXEC} sh -c '{program}' 2>/dev/null", "-l nodes=node1")
    job.wait_until_printed()
    assert on("node1", "pgrep -c squashfuse").stdout != "0\n"
    on("head", f"qdel -W 60 {job.id}", ANA)
    job.ended()
    assert job.output().split()[:2] == ["began", "saved"]
    wait_on("node1", "! pgrep squashfuse && ! pgrep -fx 'sleep 600'")
