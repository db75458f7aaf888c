"""Jobs on a node with made-up GPUs: two cards, and a third that is cut into two slices."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.mom.gpus.made_up import CARD_MAJOR, SLICE_MAJOR, Machine, compile_nvml
from tests.support.cluster import LocalCluster, has_ended, open_folder, until
from tests.support.nodes import configure, recheck, run_job, start_job, wait_for, write_script

SH = ("-S", "/bin/sh")


@pytest.fixture(scope="module")
def cluster(redis_server):
    if os.geteuid() != 0:
        pytest.skip("making device nodes needs root")
    with open_folder() as root:
        cluster, machine = LocalCluster(root), Machine(root / "machine")
        cluster.machine = machine
        for number in range(3):
            machine.add_card(bus=number + 1, minor=number)
            machine.make_node(f"card{number}", CARD_MAJOR, number)
        for index in range(2):
            machine.add_slice(bus=3, minor=2, index=index)
            machine.make_node(f"slice{index}", SLICE_MAJOR, 10 * index + 11)
        library = compile_nvml(root)
        cluster.env |= {"LD_LIBRARY_PATH": str(library.parent), "FAKE_NVML": str(machine.nvml)}
        try:
            cluster.up("--nodes", 1, "--np", 4)
            options = f"$hardware_root {machine.root}", "$status_update_time 1"
            configure(cluster, "node1", "$source_login_batch false", *options)
            cluster.qmgr("set node node1 gpus = 4")
            until(lambda: "gpu[3]" in node(cluster))
            if "off, so" in cluster.run("momctl", "-d", "0", "-h", "node1").stdout:
                pytest.skip("this machine's cgroups cannot fence devices")
            yield cluster
        finally:
            cluster.down()


def node(cluster):
    return cluster.run("pbsnodes", "node1").stdout


def report(cluster):
    """Shell text that prints a job's GPUs, and the devices that the fence lets it reach."""
    opened = r"LC_ALL=C cat * 2>&1 | sed -n 's/cat: \(.*\): No such device.*/\1/p'"
    return f"cd {cluster.machine.root}/dev; echo $CUDA_VISIBLE_DEVICES: $({opened})"


def test_a_job_can_open_only_its_own_gpus(cluster):
    done = cluster.work / "done"
    holder = start_job(cluster, f"echo; {wait_for(done)}", *SH, "-l", "nodes=1:gpus=1")
    job = run_job(cluster, report(cluster), *SH, "-l", "nodes=1:gpus=2")
    assert job["out"] == "GPU-2,MIG-3-0: card1 card2 slice0\n"
    for _ in range(2):  # The second of two jobs in a row is spawned, not forked.
        assert run_job(cluster, report(cluster), *SH)["out"] == ":\n"
    facts = "gpu_uuid=GPU-1;gpu_product_name=NVIDIA A100-SXM4-40GB;gpu_memory_total=40960 MB"
    assert f"{facts};gpu_state=Exclusive" in node(cluster)
    done.touch()
    cluster.wait(holder)


def test_steps_and_the_owners_prologue_are_inside_the_fence(cluster):
    script = write_script(cluster.work / "report", report(cluster))
    resources = f"nodes=1:ppn=2:gpus=2,prologue={script},epilogue={script}"
    job = run_job(cluster, f"pbsdsh -c 2 -g 1 {script} | sort", *SH, "-l", resources)
    names = ["GPU-1,GPU-2", "GPU-1", "GPU-2", "GPU-1,GPU-2"]
    assert job["out"].splitlines() == [f"{each}: card0 card1" for each in names]


def test_a_step_cannot_open_the_gpus_that_its_job_keeps_for_other_steps(cluster):
    script = write_script(cluster.work / "report", report(cluster))
    steps = (
        f"{each} {script}" for each in ("pbsdsh -c 1 -g 1", "srun --gres=none", "srun -G 2", "")
    )
    # With every GPU of the node, the job itself has no fence.
    job = run_job(cluster, "\n".join(steps), *SH, "-l", "nodes=1:gpus=4")
    assert job["out"].splitlines() == [
        "GPU-1: card0",
        ":",
        "GPU-1,GPU-2: card0 card1",
        "GPU-1,GPU-2,MIG-3-0,MIG-3-1: card0 card1 card2 slice0 slice1",
    ]


@pytest.mark.parametrize("supervisor_dies", [False, True])
def test_nothing_of_the_owners_prologue_outlasts_a_job_with_gpus(cluster, supervisor_dies):
    noted = cluster.work / f"detached-{supervisor_dies}"
    text = f"setsid sleep 600 >/dev/null 2>&1 &\necho $! $PPID >{noted}"
    prologue = write_script(cluster.work / "detach", text + "; sleep 600" * supervisor_dies)
    resources = f"nodes=1:gpus=1,prologue={prologue}"
    job_id = cluster.submit("true", *SH, "-r", "n", "-l", resources)
    detached, supervisor = map(int, until(lambda: noted.exists() and noted.read_text().split()))
    if supervisor_dies:
        assert any(hook_cgroups(cluster))
        os.kill(supervisor, signal.SIGKILL)
    until(lambda: has_ended(detached))
    cluster.run("qdel", job_id, check=False)
    cluster.wait(job_id)
    assert not any(hook_cgroups(cluster))


def hook_cgroups(cluster):
    owned = (cluster.dir / "nodes/node1/mom_priv/.cgroups").read_text().splitlines()
    return (each for line in owned for each in Path(line.split(" ", 2)[2]).glob("job-*.hook"))


def test_use_is_recorded_and_a_card_that_fails_under_a_job_goes_out_alone(cluster):
    done, machine = cluster.work / "measured", cluster.machine
    machine.set(1, busy=100, used_mb=2048)
    job_id = start_job(cluster, f"echo; {wait_for(done)}", *SH, "-l", "nodes=1:gpus=1")
    recheck(cluster, "node1")
    machine.set(1, xid=48)
    until(lambda: cluster.job(job_id).get("resources_used.gput", "") > "00:00:00")
    done.touch()
    assert cluster.wait(job_id)["resources_used.gpu_mem"] == "2097152kb"
    logs = cluster.dir / "server/server_priv/accounting"
    until(lambda: any("resources_used.gpu_mem=2097152kb" in x.read_text() for x in logs.iterdir()))
    until(
        lambda: "GPU 0 is out of service: the card at 0000:01:00.0 reported Xid 48" in node(cluster)
    )
    assert run_job(cluster, report(cluster), *SH, "-l", "nodes=1:gpus=1")["out"] == "GPU-2: card1\n"
    shutil.rmtree(machine.pci(2))
    recheck(cluster, "node1")
    until(lambda: "GPU 1 is out of service: the driver no longer lists it" in node(cluster))
    assert node(cluster).count("Unavailable") == 1


def test_only_a_job_with_an_amd_card_joins_the_group_of_its_devices(cluster):
    machine, render = cluster.machine, 4242
    for bus in (1, 2, 3):
        shutil.rmtree(machine.pci(bus), ignore_errors=True)
    machine.make_node("kfd", CARD_MAJOR, 99)
    os.chown(machine.root / "dev/kfd", 0, render)
    os.chmod(machine.root / "dev/kfd", 0o660)
    machine.add_pci(9, vendor="0x1002", driver="amdgpu")
    recheck(cluster, "node1")
    until(lambda: node(cluster).count("Unavailable") == 4 and "gpu[4]" in node(cluster))
    for resources, joins in (("nodes=1:gpus=1", True), ("nodes=1", False)):
        groups = run_job(cluster, "id -G", *SH, "-l", resources)["out"].split()
        assert (str(render) in groups) == joins
