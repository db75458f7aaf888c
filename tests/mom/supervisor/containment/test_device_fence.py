"""The fence itself, in real cgroups of both versions, on made-up device nodes."""

import os
import subprocess
from types import SimpleNamespace

import pytest

from tests.mom.gpus.made_up import CARD_MAJOR, SLICE_MAJOR, Machine
from torsion.mom.supervisor.containment import device_fence
from torsion.mom.supervisor.containment.cgroup_root import own_cgroups
from torsion.mom.supervisor.containment.cgroups import BareCgroup2

NODES = {"a": (CARD_MAJOR, 0), "b": (CARD_MAJOR, 1), "c": (SLICE_MAJOR, 0), "d": (SLICE_MAJOR, 1)}


@pytest.mark.parametrize("controller", ["devices", "unified"])
def test_only_the_denied_devices_cannot_be_opened_even_from_a_cgroup_beneath(tmp_path, controller):
    parent = own_cgroups().get(controller, "")
    if not (os.access(parent, os.W_OK) and device_fence.can_fence({controller: parent})):
        pytest.skip(f"this user cannot fence devices with the {controller} hierarchy")
    machine, cgroup = Machine(tmp_path), f"{parent}/fence-test-{os.getpid()}"
    for name, device in NODES.items():
        machine.make_node(name, *device)
    os.mkdir(cgroup)
    try:
        device_fence.deny({controller: cgroup}, [NODES["a"], NODES["d"]])
        os.mkdir(f"{cgroup}/step")
        script = f"echo 0 >{cgroup}/step/cgroup.procs; LC_ALL=C cat a b c d /dev/null"
        said = subprocess.run(["sh", "-c", script], cwd=tmp_path / "dev", capture_output=True)
    finally:
        for directory in (f"{cgroup}/step", cgroup):
            if os.path.exists(directory):
                os.rmdir(directory)
    assert said.stderr.decode().splitlines() == [
        "cat: a: Operation not permitted",
        "cat: b: No such device or address",
        "cat: c: No such device or address",
        "cat: d: Operation not permitted",
    ]


def test_a_part_on_cgroup_v2_is_fenced_as_its_cgroup_is_made(tmp_path):
    parent = own_cgroups().get("unified", "")
    if not (os.access(parent, os.W_OK) and device_fence.can_fence({"unified": parent})):
        pytest.skip("this user cannot fence devices with the unified hierarchy")
    Machine(tmp_path).make_node("a", *NODES["a"])
    cgroup = f"{parent}/fence-test-{os.getpid()}"
    tracker = BareCgroup2(SimpleNamespace(reaped=None), {"unified": cgroup})
    try:
        tracker.create([], [NODES["a"]])
        script = f"echo 0 >{cgroup}/cgroup.procs; LC_ALL=C cat a"
        said = subprocess.run(["sh", "-c", script], cwd=tmp_path / "dev", capture_output=True)
    finally:
        tracker.remove()
    assert said.stderr == b"cat: a: Operation not permitted\n"
