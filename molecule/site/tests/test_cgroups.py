"""Whole jobs in cgroup v2, beneath the scope that systemd delegates to pbs_mom."""

import pytest

from tests.support.lab import put
from tests.support.site_hosts import Job, on, run_job, wait_on

CONFIG = "/var/spool/torque/mom_priv/config"
MACHINE = "/var/lib/made-up"
# Linux keeps major 60 for local use, so an open that gets past the fence finds no driver.
TWO_CARDS = f"""
set -e; rm -rf {MACHINE}; mkdir -p {MACHINE}/{{dev,proc}}; cd {MACHINE}
echo ' 60 nvidia' >proc/devices
for n in 0 1; do
    card=sys/bus/pci/devices/0000:0$n:00.0 facts=proc/driver/nvidia/gpus/0000:0$n:00.0
    mkdir -p $card $facts
    echo 0x10de >$card/vendor; echo 0x030200 >$card/class; ln -s nvidia $card/driver
    printf 'Model: A100\\nGPU UUID: GPU-%s\\nDevice Minor: %s\\n' $n $n >$facts/information
    mknod -m 666 dev/card$n c 60 $n
done
echo '$hardware_root {MACHINE}' >>{CONFIG}
"""
REPORT = rf"""#!/bin/sh
given=$CUDA_VISIBLE_DEVICES; export CUDA_VISIBLE_DEVICES=0,1 LC_ALL=C; cd {MACHINE}/dev
echo $given: $(cat * 2>&1 | sed -n 's/cat: \(.*\): No such device.*/\1/p')
"""


@pytest.fixture
def _two_gpus_on_node1():
    on("node1", TWO_CARDS)
    put("node1", f"{MACHINE}/report; chmod +x {MACHINE}/report", REPORT)
    try:
        on("head", "qmgr -c 'set node node1 gpus = 2'")
        wait_on("head", "pbsnodes node1 | grep -q GPU-1")
        yield
    finally:
        on("head", "qmgr -c 'set node node1 gpus = 0'")
        on("node1", f"sed -i /hardware_root/d {CONFIG}")


def test_a_jobs_limits_are_those_of_its_cgroup_and_outlast_a_reload_of_systemd():
    limits = (
        'g=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup | grep -o ".*/job-[^/]*"); '
        "cat $g/memory.max $g/memory.swap.max; grep -c max $g/pids.max"
    )
    script = f"echo up; until [ -e /run/reloaded ]; do sleep 1; done; {limits}; true"
    job = Job(script, "-l nodes=node1,mem=200mb")
    job.wait_until_printed()
    on("node1", "systemctl daemon-reload; systemctl restart pbs_mom; touch /run/reloaded")
    try:
        assert job.finish().split() == ["up", str(200 << 20), "0", "0"]
    finally:
        on("node1", "rm /run/reloaded")
    wait_on("node1", "! find /sys/fs/cgroup -name 'job-*' | grep -q .")


def test_a_job_over_its_memory_is_killed_alone():
    mom = on("node2", "systemctl show --property=MainPID pbs_mom").stdout
    hog = Job("head -c 300M /dev/zero | tail; sleep 600", "-l nodes=node2,mem=60mb")
    ended = hog.ended()
    assert ended["exit_status"] == "-10"
    assert "over its memory limit" in ended["comment"]
    assert "exceeded limit 61440kb" in hog.output()
    assert on("node2", "systemctl show --property=MainPID pbs_mom").stdout == mom


@pytest.mark.usefixtures("_two_gpus_on_node1")
def test_a_job_can_open_only_the_gpus_that_it_was_given():
    report = f"{MACHINE}/report"
    holder = Job(f"{report}; sleep 600", "-l nodes=node1:gpus=1")
    try:
        holder.wait_until_printed()
        assert holder.output() == "GPU-0: card0\n"
        script = f"{report}; pbsdsh {report}"
        assert run_job(script, "-l nodes=node1:gpus=1") == "GPU-1: card1\n" * 2
        assert run_job(script, "-l nodes=node1") == ":\n" * 2
    finally:
        on("head", f"qdel {holder.id}")
        holder.ended()
