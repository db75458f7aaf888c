"""Jobs across real hosts, for a user whom the inventory does not list, and nodes that fail."""

import os
import shlex
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from termios import tcsetwinsize
from types import SimpleNamespace

import pytest

from testhosts import network, ssh
from testhosts.machine import run
from tests.support.cluster import TORSION, until
from tests.support.lab import job, on, put, wait_for
from tests.support.nodes import on_a_terminal

pytestmark = pytest.mark.timeout(420)

CHECKOUT = Path(__file__).parents[3]
NODES = [f"node{number}" for number in range(1, 6)]
GATED = "node5"  # molecule.yml gives it pbs_ssh_needs_job
USER = "dave"
SPOOL = "/var/spool/torque"
UNSHARED = "/var/tmp/dave"  # each host has its own
# As people have it for the world outside, where it would turn away the cluster's own logins.
SSH_CONFIG = "Host *\n  User d.jones\n  PreferredAuthentications publickey\n"
RANK = """\
#!/bin/sh
echo "$(hostname) $MINE $(grep -c 'memory:.*/job-' /proc/self/cgroup)" >&2
exec "$@"
"""


@pytest.fixture(scope="module", autouse=True)
def _account():
    add = f"id {USER} || useradd --uid 2200 --shell /bin/bash {USER}; install -do {USER} {UNSHARED}"
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda host: on(host, add), ["head", *NODES]))
    on("head", f"rm -rf /home/{USER}; install -do {USER} /home/{USER} /home/{USER}/.ssh")
    put("head", ".ssh/config", SSH_CONFIG, USER)
    put("head", "rank; chmod +x rank", RANK, USER)


def say(command):
    return on("head", command, USER).stdout


def submit(script, options="", folder="."):
    return say(f"cd {folder}; echo {shlex.quote(script)} | qsub {options}").strip()


def output(job_id, stream="o", folder="."):
    return say(f"cat {folder}/STDIN.{stream}{job_id.partition('.')[0]} 2>/dev/null; true")


def start(script, options="", folder="."):
    """Returns the job's id once it has printed something."""
    job_id = submit(script, options, folder)
    until(lambda: say(f"qpeek {job_id}; true"))
    return job_id


def awaiting(name):
    return f"until [ -e ~/{name} ]; do sleep 0.2; done"


def sleepers(host):
    """The argument of each of the user's `sleep` processes."""
    return on(host, f"pgrep -axu {USER} sleep | cut -d' ' -f3").stdout.split()


def out_of_service():
    return {line.split()[0]: line for line in say("pbsnodes -ln").splitlines()}


@contextmanager
def cable_pulled(host):
    link = ("nsenter", f"--net={network.SWITCH}", "ip", "link", "set", "dev", host)
    run(*link, "down")
    try:
        yield
    finally:
        run(*link, "up")


@contextmanager
def logged_in(command):
    here = SimpleNamespace(work=Path.cwd(), env={"PATH": "/usr/bin:/bin"})
    line = shlex.join(["sudo", "-u", USER, "bash", "-lc", f"cd; {command}"])
    with on_a_terminal(here, ssh.WRAPPER, "-tt", "head", line) as keyboard:
        yield keyboard


def test_with_a_spool_full_and_a_home_unmounted_200_jobs_finish_and_both_nodes_return():
    filler = f"{SPOOL}/spool/filler"
    on("node1", f"mount -t tmpfs -o size=32m,mode=755 small {SPOOL}/spool")
    try:
        on("node1", f"cat /dev/zero > {filler}", check=False)
        on("node2", "umount --lazy /home")  # a health check may be looking at it
        each = "echo echo $n | qsub -r n -N many -o many/$n -j oe"
        ids = say(f"mkdir many; for n in $(seq 200); do {each}; done").split()
        until(lambda: not say("qselect -N many -s EHQR"), 180)
        assert say("cd many; cat $(seq 200)").split() == [str(n) for n in range(1, 201)]
        assert say(f"qstat -f {' '.join(ids)}").count("exit_status = 0\n") == 200
        until(lambda: out_of_service().keys() == {"node1", "node2"})
        assert f"{SPOOL}/spool is full" in out_of_service()["node1"]
        assert "/home is not mounted" in out_of_service()["node2"]
    finally:
        on("node1", f"umount --lazy {SPOOL}/spool")
        on("node2", "mountpoint /home || mount /home")
    until(lambda: not out_of_service())
    assert wait_for(submit("pbsdsh true", "-l nodes=node1+node2"))["exit_status"] == "0"


@pytest.mark.parametrize("flavour", ["openmpi", "mpich"])
def test_plain_mpirun_fills_the_jobs_slots_inside_its_cgroups(flavour):
    slots = {"node3": 1, "node4": 3, GATED: 2}
    if flavour == "mpich":
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda host: on(host, "apt-get install --yes mpich"), slots))
    nodes = "+".join(f"{node}:ppn={count}" for node, count in slots.items())
    script = f"MINE=mine mpirun.{flavour} ./rank /srv/repo/bin/hello.{flavour}"
    job_id = submit(script, f"-l nodes={nodes},walltime=100")
    assert wait_for(job_id)["exit_status"] == "0", output(job_id, "e")
    greetings = Counter(line.partition(" of ")[2] for line in output(job_id).splitlines())
    assert greetings == {f"6 on {node}": count for node, count in slots.items()}
    ranks = Counter(output(job_id, "e").splitlines())
    assert ranks == {f"{node} mine 1": count for node, count in slots.items()}


def test_remote_ranks_count_in_the_jobs_usage_and_die_with_it():
    spin = "(ulimit -t 2; while :; do :; done) 2>/dev/null"
    rank = f'[ $HOSTNAME = node3 ] || {spin}; setsid sleep 601 & echo spun; trap "" TERM; sleep 602'
    job_id = submit(f"mpirun.openmpi sh -c {shlex.quote(rank)}", "-l nodes=node3+node4")
    until(lambda: sorted(sleepers("node4")) == ["601", "602"])
    say(f"qdel -W 2 {job_id}")
    assert wait_for(job_id)["resources_used.cput"] >= "00:00:02"
    assert sleepers("node3") + sleepers("node4") == []


def test_pbsdsh_and_pbs_tmrsh_cross_hosts_and_leave_shared_memory_alone():
    script = (
        "pbsdsh sh -c 'echo $PBS_VNODENUM@$(hostname)' | sort\n"
        "echo in | pbs_tmrsh node4 'cat > /dev/shm/mine; exit 9'; echo $?\n"
        f"{awaiting('logged-out')}; pbs_tmrsh node4 'cat /dev/shm/mine; rm /dev/shm/mine'\n"
        "pbs_tmrsh head true"
    )
    job_id = submit(script, "-l nodes=node3+node4:ppn=2")
    until(lambda: "9" in output(job_id))
    # By default systemd-logind removes a user's shared memory after their last session.
    until(lambda: USER not in on("node4", "loginctl list-users").stdout)
    say("touch logged-out")
    wait_for(job_id)
    assert output(job_id).split() == ["0@node3", "1@node4", "2@node4", "9", "in"]
    assert "head is not in PBS_NODEFILE; the job has node3" in output(job_id, "e")


def test_memory_and_walltime_kills_give_both_figures():
    hog = "pbs_tmrsh node4 'head -c 300M /dev/zero | tail'; sleep 600"
    large = submit(hog, "-l nodes=node3+node4,mem=160mb")
    long = submit("sleep 600", "-l walltime=2")
    assert (wait_for(large)["exit_status"], wait_for(long)["exit_status"]) == ("-10", "-11")
    assert "over its memory limit" in job(large)["comment"]
    assert "exceeded limit 81920kb" in output(large, "e")
    assert "exceeded limit 2\n" in output(long, "e")


def test_files_travel_to_and_from_a_folder_that_is_not_shared():
    say(f"echo data > {UNSHARED}/input")
    staging = f"stagein={UNSHARED}/in@head:{UNSHARED}/input"
    staging += f",stageout={UNSHARED}/out@head:{UNSHARED}/result"
    script = f"cd {UNSHARED}; rev in | tee out; {awaiting('peeked')}; echo last; echo warning >&2"
    job_id = start(script, f"-l nodes=node3 -W {staging}", UNSHARED)
    stranded = submit("echo precious", "-l nodes=node3 -o /no/such/folder/out")
    assert output(job_id, folder=UNSHARED) == ""
    follow = f"qpeek -f {job_id} | {{ head -n1; touch peeked; cat; }}"
    assert say(follow) == "atad\nlast\n"
    assert wait_for(job_id)["exit_status"] == "0"
    delivered = [output(job_id, stream, UNSHARED) for stream in "oe"]
    assert [*delivered, say(f"cat {UNSHARED}/result")] == ["atad\nlast\n", "warning\n", "atad\n"]
    kept = f"{SPOOL}/undelivered/{stranded}.OU"
    assert kept in wait_for(stranded)["comment"]
    assert on("node3", f"cat {kept}", USER).stdout == "precious\n"


def test_a_job_keeps_its_status_through_restarts_of_pbs_mom():
    script = f"echo up; {awaiting('restarted')}; pbs_tmrsh node4 hostname; exit 7"
    job_id = start(script, "-l nodes=node3+node4")
    on("node4", "systemctl restart pbs_mom")
    on("node3", "systemctl stop pbs_mom")
    try:
        say("touch restarted")
        until(lambda: output(job_id) == "up\nnode4\n")
    finally:
        on("node3", "systemctl start pbs_mom")
    finished = wait_for(job_id)
    assert (finished["exit_status"], finished["start_count"]) == ("7", "1")


def test_an_interactive_job_has_a_terminal_and_ends_with_its_connection():
    with logged_in(f"qsub -I -l nodes={GATED}") as keyboard:
        job_id = keyboard.expect(" ready").split()[-1]
        keyboard.type("echo $PBS_ENVIRONMENT on $(hostname) $TERM\n")
        keyboard.expect(f"PBS_INTERACTIVE on {GATED} vt100")
        tcsetwinsize(keyboard.descriptor, (50, 132))
        keyboard.type("until stty size | grep 132; do sleep 0.1; done\n")
        keyboard.expect("50 132")
        keyboard.type("nohup sleep 603 & sh -c 'echo be$0; exec sleep 600' gun\n")
        keyboard.expect("begun")
        keyboard.type("\x03")
        keyboard.expect("^C")
        keyboard.type("echo status $?\n")
        keyboard.expect("status 130")
    assert int(wait_for(job_id)["exit_status"]) > 256
    assert sleepers(GATED) == []


def test_an_interactive_command_has_a_display_and_gives_its_status():
    for host in ("head", "node3"):
        on(host, "command -v xauth || apt-get install --yes xauth")
    command = "DISPLAY=:77 qsub -I -X -l nodes=node3 -x 'echo $DISPLAY; xauth list; exit 4'"
    result = on("head", command, USER, check=False)
    assert result.returncode == 4, result.stderr
    assert "\nlocalhost:" in result.stdout
    assert "MIT-MAGIC-COOKIE-1" in result.stdout


def test_ssh_to_a_gated_node_needs_a_job_there_and_joins_it():
    login = f"ssh -F /etc/ssh/ssh_config -o BatchMode=yes {GATED}"
    refused = on("head", f"{login} echo inside", USER, check=False)
    assert (refused.stdout, "has no job on this node" in refused.stderr) == ("", True)
    job_id = start("echo up; sleep 600", f"-l nodes={GATED}")
    assert say(f"{login} 'echo $PBS_JOBID; setsid -f sleep 604 >/dev/null 2>&1'") == f"{job_id}\n"
    assert on("head", f"{login} true", "alice", check=False).returncode != 0
    assert "604" in sleepers(GATED)
    say(f"qdel {job_id}")
    wait_for(job_id)
    assert sleepers(GATED) == []


def test_a_silent_nodes_jobs_are_settled_everywhere_and_its_stale_runs_die_on_its_return():
    on("head", "qmgr -c 'set server node_grace_period = 2'")
    on("head", "pbsnodes -o node1 node2 node3 node5")
    ticks = "while hostname; do sleep 0.2; [ $HOSTNAME = node4 ] || exit 0; done"
    rerun = start(ticks)
    on("head", "pbsnodes -c node1 node2 node3 node5")
    once, deleted = (start("echo up; sleep 605", "-r n -l nodes=node4") for _ in range(2))
    wide = start("echo up; pbsdsh sleep 606", "-r n -l nodes=node3+node4")
    try:
        with cable_pulled("node4"):
            say(f"qdel {deleted}")
            until(lambda: "down" in out_of_service().get("node4", ""))
            assert [wait_for(each)["exit_status"] for each in (rerun, once, wide)] == [
                "0",
                "-4",
                "-4",
            ]
            assert "node4" in job(once)["comment"]
            assert "deleted" in wait_for(deleted)["comment"].lower()
            assert sleepers("node3") == []
    finally:
        on("head", "qmgr -c 'unset server node_grace_period'")
    until(lambda: not out_of_service())
    until(lambda: not sleepers("node4"))
    assert output(rerun).split() in [[node] for node in NODES if node != "node4"]


def test_doctor_finds_nothing_wrong_afterwards():
    assert "5 of 5 nodes in service" in on("head", "torsion doctor").stdout
    sources = (os.environ["MOLECULE_INVENTORY_FILE"], CHECKOUT / "inventory/six-hosts.yml")
    checks = run(*TORSION, "doctor", *(f"--inventory={source}" for source in sources))
    assert f"head, {', '.join(NODES)}: reached" in checks
