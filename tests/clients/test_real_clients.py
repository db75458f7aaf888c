"""Workflow engines, unmodified from PyPI, each submit, watch and cancel real work."""

import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.cluster import until
from tests.support.paths import CHECKOUT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

HERE = Path(__file__).parent
DELETED = "271"
SNAKEFILE = """\
rule total:
    input: expand("part{n}", n=[1, 2])
    output: "total"
    shell: "cat {input} > {output}"

rule part:
    output: "part{n}"
    shell: "echo $PBS_JOBID > {output}"

rule endless:
    output: "never"
    shell: "echo $PBS_JOBID > endless; sleep 900"
"""


def needs(module):
    reason = f"{module} is not installed; see tests/clients/requirements.txt"
    return pytest.mark.skipif(find_spec(module) is None, reason=reason)


@pytest.fixture
def cluster(start_cluster):
    return start_cluster()


def drive(cluster, program, *args):
    """The words that the program printed last."""
    home = {"HOME": str(cluster.work), "PYTHONPATH": str(CHECKOUT)}
    result = cluster.run(sys.executable, HERE / "programs" / program, *args, env=home)
    return result.stdout.splitlines()[-1].split()


def wait_until_idle(cluster):
    until(lambda: not cluster.run("qstat", "-c").stdout)


@needs("dask_jobqueue")
@pytest.mark.parametrize("resources", ["", "nodes=1:ppn=1"], ids=["select", "nodes"])
def test_dask_computes_on_workers_and_takes_them_down(cluster, resources):
    jobs = drive(cluster, "with_dask.py", resources)
    wait_until_idle(cluster)
    assert sorted(jobs) == cluster.run("qselect", "-N", "dask-worker", "-A", "lab").stdout.split()
    assert len(jobs) == 2


@needs("parsl")
@pytest.mark.parametrize("provider", ["TorqueProvider", "PBSProProvider"])
def test_parsl_runs_an_app_in_a_block_and_cancels_it(cluster, provider):
    (job,) = drive(cluster, "with_parsl.py", provider)
    assert cluster.wait(job)["exit_status"] == DELETED


@needs("psij")
@pytest.mark.parametrize("executor", ["pbs", "pbs_classic"])
@pytest.mark.parametrize(("status", "verdict"), [(None, "FAILED"), (265, "CANCELED")])
def test_psij_learns_how_each_job_ended(cluster, executor, status, verdict):
    # PSI/J calls a job cancelled only if its status is 265, and failed if it is Torque's 271.
    if status:
        cluster.qmgr(f"set server exit_code_canceled_job = {status}")
    assert drive(cluster, "with_psij.py", executor) == ["COMPLETED", "FAILED", verdict, "3"]
    assert (cluster.work / "result").read_text() == "done\n"


@needs("ipyparallel")
def test_ipyparallel_computes_on_an_array_of_engines_and_stops_it(cluster):
    engines = drive(cluster, "with_ipyparallel.py")
    assert sorted(engines) == ["2[1].localhost", "2[2].localhost"]
    wait_until_idle(cluster)


def snakemake(cluster, target):
    (cluster.work / "Snakefile").write_text(SNAKEFILE)
    return [
        *("snakemake", target, "--jobs", "4", "--executor", "cluster-generic"),
        *("--cluster-generic-submit-cmd", "qsub -l nodes=1:ppn={threads} -j oe"),
        *("--cluster-generic-cancel-cmd", "qdel", "--seconds-between-status-checks", "1"),
    ]


@needs("snakemake_executor_plugin_cluster_generic")
def test_snakemake_runs_a_workflow(cluster):
    cluster.run(*snakemake(cluster, "total"), env={"HOME": str(cluster.work)})
    assert sorted((cluster.work / "total").read_text().split()) == ["1.localhost", "2.localhost"]


@needs("snakemake_executor_plugin_cluster_generic")
def test_snakemake_cancels_its_jobs_when_interrupted(cluster):
    environment = cluster.env | {"HOME": str(cluster.work)}
    with subprocess.Popen(snakemake(cluster, "endless"), cwd=cluster.work, env=environment) as run:
        try:
            until((cluster.work / "endless").exists, timeout=200)
            run.send_signal(signal.SIGINT)
            assert cluster.wait("1")["exit_status"] == DELETED
        finally:
            run.kill()


def ended_as(cluster, *jobs):
    wait_until_idle(cluster)
    listing = cluster.run("sacct", "-XnP", "-o", "state", "-j", ",".join(jobs)).stdout
    return [line.split()[0] for line in listing.splitlines()]


@needs("submitit")
def test_submitit_learns_how_each_job_ended(cluster):
    states = drive(cluster, "with_submitit.py")
    assert states == ["COMPLETED", "COMPLETED", "FAILED", "CANCELLED"]


@needs("dask_jobqueue")
def test_dask_outlives_a_failed_slurm_worker_and_takes_the_other_down(cluster):
    failed, other = drive(cluster, "with_dask_on_slurm.py")
    assert ended_as(cluster, failed) == ["FAILED"]
    assert ended_as(cluster, other) in (["CANCELLED"], ["COMPLETED"])  # it is told to stop first


@needs("parsl")
def test_parsl_watches_slurm_blocks_and_cancels_one(cluster):
    assert ended_as(cluster, *drive(cluster, "with_parsl_on_slurm.py")) == ["CANCELLED"]


@needs("psij")
def test_psij_learns_how_each_slurm_job_ended(cluster):
    assert drive(cluster, "with_psij.py", "slurm") == ["COMPLETED", "FAILED", "CANCELED", "3"]
    assert (cluster.work / "result").read_text() == "done\n"


def snakemake_on_slurm(cluster, target):
    rules = SNAKEFILE.replace("PBS_JOBID", "SLURM_JOB_ID")
    (cluster.work / "Snakefile").write_text(f'{rules}\nrule broken:\n    shell: "exit 3"\n')
    return [
        *("snakemake", target, "--jobs", "4", "--executor", "slurm"),
        *("--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"),
        *("--default-resources", "runtime=10", "mem_mb=1000", "slurm_account=lab"),
    ]


@needs("snakemake_executor_plugin_slurm")
def test_snakemakes_slurm_executor_runs_a_workflow_and_reports_a_failure(cluster):
    home = {"HOME": str(cluster.work)}
    cluster.run(*snakemake_on_slurm(cluster, "total"), env=home)
    assert sorted((cluster.work / "total").read_text().split()) == ["1", "2"]
    broken = cluster.run(*snakemake_on_slurm(cluster, "broken"), env=home, check=False)
    assert broken.returncode
    assert "SLURM status is: 'FAILED'" in broken.stderr


@needs("snakemake_executor_plugin_slurm")
def test_snakemakes_slurm_executor_cancels_its_jobs_when_interrupted(cluster):
    argv, env = snakemake_on_slurm(cluster, "endless"), cluster.env | {"HOME": str(cluster.work)}
    with subprocess.Popen(argv, cwd=cluster.work, env=env) as run:
        try:
            until((cluster.work / "endless").exists, timeout=200)
            run.send_signal(signal.SIGINT)
            assert ended_as(cluster, "1") == ["CANCELLED"]
        finally:
            run.kill()
