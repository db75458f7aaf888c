"""Torque's own programs, and others that are linked against its library.

These need a build of Torque's client side, which docs/developers/testing.md describes. They take
the machine's one /tmp/trqauthd-unix.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.cluster import until
from tests.support.libtorque import serving_cluster, settings_of

TORQUE = Path(os.environ.get("TORSION_TEST_TORQUE", "/"))
PROGRAMS = Path(__file__).with_name("programs")

pytestmark = pytest.mark.skipif(
    "TORSION_TEST_TORQUE" not in os.environ,
    reason="set TORSION_TEST_TORQUE to the prefix of a build of Torque's client side",
)


@pytest.fixture(scope="module")
def cluster(redis_server):
    with serving_cluster(own_path=False) as started:
        started.env["PBS_DEFAULT"] = f"localhost:{settings_of(started)['port']}"
        yield started


@pytest.fixture
def torque(cluster, users):
    """Runs one of Torque's commands. Its qsub refuses root."""

    def run(name, *words, user=users[0], **options):
        return cluster.run(TORQUE / "bin" / name, *words, user=user, **options)

    return run


def head_of(cluster):
    """Redis stands where a client that names the head dials, as it does on a real head."""
    return f"127.0.0.1:{json.loads((cluster.dir / 'etc/shape.json').read_text())['port']}"


def needed(path):
    return path if path.exists() else pytest.skip(f"{path} is missing")


def test_qsub_submits_a_job_that_qstat_shows(cluster, torque):
    script = '#PBS -N real\n#PBS -l nodes=1:ppn=2,walltime=5:00\necho "$A|$B|$1"; pwd; umask\n'
    options = "-V", "-v", "A=1", "-F", "one", "-d", cluster.work, "-j", "oe", "-W", "umask=027"
    odd = "a,b=c \\ 'd' \"e\""
    job_id = torque("qsub", *options, input=script, env={"B": odd}).stdout.strip()
    cluster.wait(job_id)
    output = cluster.work / f"real.o{job_id.partition('.')[0]}"
    assert output.read_text() == f"1|{odd}|one\n{cluster.work}\n0027\n"
    assert "    exit_status = 0\n" in torque("qstat", "-f", job_id).stdout
    for flags in ((), ("-a",), ("-n",), ("-x",), ("-u", cluster.job(job_id)["euser"])):
        assert "real" in torque("qstat", *flags).stdout
    for flag in ("-q", "-Q", "-Qf", "-Bf"):
        assert "batch" in torque("qstat", flag).stdout


@pytest.mark.parametrize("size", [65535, 65536, 65537, 131072])
def test_a_script_of_any_size_arrives_whole(cluster, torque, size):
    (script := cluster.work / f"{size}.sh").write_text("exit 5\n".rjust(size, "\n"))
    assert cluster.wait(torque("qsub", script).stdout.strip())["exit_status"] == "5"


def test_an_empty_script_makes_a_job(cluster, torque):
    assert cluster.wait(torque("qsub", input="").stdout.strip())["exit_status"] == "0"


def test_jobs_are_held_altered_selected_and_deleted(cluster, torque):
    first = torque("qsub", "-h", input="true").stdout.strip()
    number = first.partition(".")[0]
    array = torque("qsub", "-h", "-t", "1-3%2", input="true").stdout.strip()
    second = torque("qsub", "-W", f"depend=afterok:{number}", input="true").stdout.strip()
    torque("qalter", "-N", "renamed", "-l", "walltime=10", number)
    assert torque("qselect", "-N", "renamed").stdout.split() == [first]
    torque("qdel", "-t", "2", array)
    assert [row.split()[-2] for row in torque("qstat", "-t", array).stdout.splitlines()[2:]] == [
        *"HCH"
    ]
    torque("qhold", second)
    torque("qrls", first, second)
    assert cluster.wait(second)["exit_status"] == "0"
    torque("qdel", "all")
    cluster.wait(array)


def test_refusals_have_torques_numbers_and_torsions_words(torque):
    refused = torque("qsub", "-q", "btach", input="true", check=False)
    assert (refused.returncode, refused.stdout) == (15020 % 256, "")
    assert "did you mean batch" in refused.stderr
    assert torque("qstat", "99999", check=False).returncode == 15001 % 256
    assert "Unauthorized" in torque("qmgr", "-c", "create queue mine", check=False).stderr


def test_qmgr_and_pbsnodes_manage_the_cluster(cluster, torque):
    lines = (
        "create queue long queue_type=execution\nset queue long resources_max.walltime=9:00:00\n"
    )
    torque("qmgr", input=f"{lines}set server managers += ana@localhost\n", user="root")
    printed = torque("qmgr", "-c", "print server").stdout
    assert "set queue long resources_max.walltime = 09:00:00\n" in printed
    cluster.qmgr("delete queue long")
    torque("qmgr", input=printed, user="root", check=False)
    assert "09:00:00" in cluster.qmgr("list queue long")
    torque("pbsnodes", "-o", "-N", "fan", "node2", user="root")
    assert torque("pbsnodes", "-ln").stdout.split()[:2] == ["node2", "offline"]
    torque("pbsnodes", "-r", "-N", "", "node2", user="root")
    assert torque("pbsnodes", "-a").stdout.count("state = free") == 2


def test_a_client_that_names_the_head_is_led_to_trqauthd(cluster, torque):
    head, door = head_of(cluster), cluster.env["PBS_DEFAULT"]
    assert "batch" in torque("qstat", "-Q", env={"PBS_DEFAULT": head}).stdout
    assert "batch" in torque("qstat", "-Q", env={"PBS_DEFAULT": f"{head},{door}"}).stdout


def run_parallel(cluster, users, name, script):
    output = cluster.work / f"{name}.out"
    options = "-l", "nodes=2:ppn=2", "-j", "oe", "-o", output
    job = cluster.wait(cluster.submit(script, *options, user=users[0]), timeout=150)
    assert job["exit_status"] == "0", output.read_text()
    return output.read_text().splitlines()


def test_pbsdsh_starts_a_task_on_each_slot(cluster, users):
    pbsdsh = TORQUE / "bin/pbsdsh"
    script = f"""{pbsdsh} /bin/sh -c 'echo $PBS_VNODENUM $TORSION_NODE'
        {pbsdsh} -o -u /bin/sh -c 'echo own $TORSION_NODE' | sort | xargs
        {pbsdsh} -n 3 /bin/sh -c 'exit 9'"""
    *slots, own, failed = run_parallel(cluster, users, "pbsdsh", script)
    assert sorted(slots) == ["0 node1", "1 node1", "2 node2", "3 node2"]
    assert own == "own node1 own node2"
    assert failed.endswith("task 3 exit status 9")


def test_open_mpi_starts_its_ranks_through_the_task_manager(cluster, users):
    components = needed(TORQUE / "lib/openmpi")
    mpirun = shutil.which("mpirun.openmpi") or pytest.skip("Open MPI is not installed")
    cluster.run("mpicc.openmpi", "-o", program := cluster.work / "ranks", PROGRAMS / "ranks.c")
    # Two nodes on one machine would give their shared memory the same names.
    script = f"""own=$(ompi_info --parsable --path pkglibdir | cut -d: -f3)
        export OMPI_MCA_mca_base_component_path={components}:$own
        {mpirun} --mca btl self,tcp {program}"""
    ranks = sorted(line.split() for line in run_parallel(cluster, users, "mpi", script))
    assert [each[:3] for each in ranks] == [[f"{n}", "6", f"node{n // 2 + 1}"] for n in range(4)]
    assert all(int(task) >= 1_000_000 for *_, task in ranks)  # as only tm_spawn numbers them


def test_drmaa_runs_controls_and_waits_for_jobs(cluster):
    variables = {
        "DRMAA_LIBRARY_PATH": str(needed(TORQUE / "lib/libdrmaa.so")),
        "PYTHONPATH": str(needed(TORQUE / "python")),
    }
    program = cluster.run(sys.executable, PROGRAMS / "with_drmaa.py", cluster.work, env=variables)
    assert json.loads(program.stdout) == {
        "held": "user_on_hold",
        "status": 3,
        "bulk": [1, 2],
        "terminated": True,
    }
    assert (cluster.work / "drmaa.out").read_text() == "hello\n"


@pytest.mark.parametrize("names_head", [False, True])
def test_open_ondemands_adapter_submits_lists_and_deletes(cluster, users, names_head):
    ruby = shutil.which("ruby") or pytest.skip("ruby is not installed")
    script = (PROGRAMS / "with_ood_core.rb").read_text()
    host = f"{head_of(cluster)}," * names_head + cluster.env["PBS_DEFAULT"]
    words = "-I", needed(TORQUE / "ruby"), "-", TORQUE, host
    seen = json.loads(cluster.run(ruby, *words, input=script, user=users[0]).stdout)
    assert seen.pop("id") in seen.pop("mine")
    assert seen == {
        "held": "queued_held",
        "running": ["ondemand", users[0], 2, 600],
        "unknown": "completed",
    }
    until(lambda: "job_state = R" not in cluster.run("qstat", "-f").stdout)
