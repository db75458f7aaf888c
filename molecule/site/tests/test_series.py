"""Short members of an array run in series, in cgroup v2 and with their files on NFS."""

from tests.support.full_listing import members_in
from tests.support.lab import put
from tests.support.site_hosts import ANA, on, wait_on

MEMBERS = 80
# Members of a series share the node file of its first. Each fault is made by one that follows.
SCRIPT = """#!/bin/sh
echo $PBS_ARRAYID
if [ -e stray ] && read pid <stray && [ -e /proc/$pid/cwd ]; then exit 3; fi
case $PBS_NODEFILE in *-$PBS_ARRAYID.*) exit 0;; esac
if [ ! -e stray ]; then
    setsid sleep 600 >/dev/null 2>&1 &
    echo $! >stray
elif [ ! -e large ]; then
    echo $PBS_ARRAYID >large; head -c 30M /dev/zero | tail >/dev/null
elif [ ! -e too-large ]; then
    echo $PBS_ARRAYID >too-large; head -c 300M /dev/zero | tail >/dev/null
fi
"""


def test_each_member_has_its_own_output_and_memory_and_finds_no_process_of_the_last():
    directory = on("head", "mktemp -d -p ~", ANA).stdout.strip()
    put("head", "/tmp/member.sh; chmod a+r /tmp/member.sh", SCRIPT)
    options = f"-t 1-{MEMBERS}%1 -l nodes=node2,mem=60mb -S /bin/sh -j oe -N out -d {directory}"
    array = on("head", f"cd {directory} && qsub {options} /tmp/member.sh", ANA).stdout.strip()
    wait_on("head", f"qstat -f '{array}' | grep -q 'job_state = C'")
    listing = on("head", f"qstat -f -1 -t '{array}'").stdout
    members = members_in(listing)
    large, too_large = map(int, on("node2", f"cd {directory}; cat *large", ANA).stdout.split())
    statuses = {n: each["exit_status"] for n, each in members.items()}
    assert statuses == dict.fromkeys(range(1, MEMBERS + 1), "0") | {too_large: "-10"}
    used = {n: int(each["resources_used.mem"][:-2]) >> 10 for n, each in members.items()}
    assert {n for n in used if used[n] >= 25} == {large, too_large}
    first_lines = on("node2", f"head -q -n 1 {directory}/out.o*", ANA).stdout
    assert sorted(map(int, first_lines.split())) == sorted(members)
    wait_on("node2", "! find /sys/fs/cgroup -name 'job-*' | grep -q .")
