"""The six-host example as site.yml leaves it. The tests run in order, and the reboot is last."""

import os
import shlex
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.cluster import until
from tests.support.lab import changed_hosts, job, on, playbook, put, wait_for

pytestmark = pytest.mark.timeout(420)

CHECKOUT = Path(__file__).parents[3]
NODES = [f"node{number}" for number in range(1, 6)]
MPI_SCRIPT = """\
#!/bin/tcsh
#PBS -l nodes=5:ppn=8
#PBS -q students
#PBS -o hello.out
#PBS -e hello.err
cd $PBS_O_WORKDIR
mpirun -machinefile $PBS_NODEFILE -np 40 ./hello
"""
SSH = "ssh -o BatchMode=yes"


def site(*arguments, check=True):
    sources = (os.environ["MOLECULE_INVENTORY_FILE"], CHECKOUT / "inventory/six-hosts.yml")
    inventories = [f"--inventory={source}" for source in sources]
    return playbook(*inventories, "site.yml", *arguments, cwd=CHECKOUT, check=check)


def submit(script, options="", user="alice"):
    return on("head", f"echo {shlex.quote(script)} | qsub {options}", user).stdout.strip()


def pid_of(host, unit):
    return on(host, f"systemctl show --property=MainPID --value {unit}").stdout.strip()


def redis_as_node1(*command):
    return on(
        "node1",
        "REDISCLI_AUTH=$(cat /etc/torsion/secrets/host) timeout 3 redis-cli --user host:node1"
        f" --tls --cacert /etc/torsion/ca.crt -h 10.77.0.10 -p 15001 {shlex.join(command)}",
        check=False,
    ).stdout


def run_the_mpi_job():
    on("node1", "rm -f hello.out hello.err; cp /srv/repo/bin/hello.openmpi hello", "alice")
    put("head", "hello.csh", MPI_SCRIPT, "alice")
    job_id = on("head", "qsub hello.csh", "alice").stdout.strip()
    assert job_id in on("head", "qstat", "alice").stdout

    finished = wait_for(job_id)

    assert (finished["exit_status"], on("head", "cat hello.err", "alice").stdout) == ("0", "")
    greetings = [line.split() for line in on("head", "cat hello.out", "alice").stdout.splitlines()]
    assert sorted(int(words[3]) for words in greetings) == list(range(40))
    assert Counter(words[-1] for words in greetings) == dict.fromkeys(NODES, 8)
    return finished


def test_the_test_jobs_left_nothing_behind():
    assert "torsion-test" not in on("head", "qmgr -c 'p s'; qstat").stdout


def test_forty_ranks_of_a_tcsh_script_answer_from_five_hosts():
    assert run_the_mpi_job()["Resource_List.cput"] == "96:00:00"


def test_a_user_whose_keys_nobody_lists_can_ssh_between_hosts():
    for host in ("head", "node1", "node2"):
        on(host, "id carol || useradd --uid 2100 --create-home --base-dir /var/tmp carol")
    there_and_back = f"{SSH} node1 {SSH} node2.lab {SSH} head hostname"
    assert on("head", there_and_back, "carol").stdout == "head\n"


@pytest.mark.parametrize("account", ["root", "ansible"])
def test_a_node_cannot_vouch_for_an_administrator_of_the_head(account):
    assert "Permission denied" in on("node1", f"{SSH} head true", account, check=False).stderr


def test_only_pbs_mom_runs_as_root():
    for host, unit in [
        *(("head", unit) for unit in ("torsion-redis", "pbs_server", "pbs_sched", "trqauthd")),
        ("node1", "trqauthd"),
    ]:
        assert int(on(host, f"ps -o uid= {pid_of(host, unit)}").stdout) != 0, unit


def test_users_can_read_no_secret():
    search = "find /etc/torsion/secrets/{host,server,scheduler,redis-admin} /etc/torsion/redis"
    assert on("head", f"{search} /var/lib/torsion-redis -readable", "alice", False).stdout == ""


def test_nothing_but_sshd_our_redis_and_the_web_listens():
    listening = on("head", "ss -Hltn").stdout.splitlines()
    assert {line.split()[3].rpartition(":")[2] for line in listening} == {"22", "8443", "15001"}


def test_a_hosts_credential_opens_only_its_own_channels():
    on("node1", "apt-get install --yes redis-tools")
    assert redis_as_node1("PUBLISH", "up:node1", "hello").strip().isdigit()
    assert redis_as_node1("SUBSCRIBE", "down:node1:mom").startswith("subscribe")
    for command in (
        "PUBLISH up:node2 hello",
        "PUBLISH down:node1:mom hello",
        "PUBLISH scheduler:up hello",
        "SUBSCRIBE down:node2:mom",
        "SUBSCRIBE up:node1",
        "PSUBSCRIBE down:*",
        "HGETALL table:jobs",
        "SET lease mine",
        "ACL LIST",
    ):
        assert redis_as_node1(*command.split()).startswith("NOPERM"), command


def test_pbs_server_stays_down_after_qterm_but_not_after_a_crash():
    crashed = pid_of("head", "pbs_server")
    on("head", f"kill -KILL {crashed}")
    until(lambda: pid_of("head", "pbs_server") not in ("0", crashed))
    on("head", "qterm")
    until(lambda: on("head", "systemctl is-active pbs_server", check=False).stdout == "inactive\n")
    on("head", "systemctl start pbs_server")


def test_a_run_repairs_what_was_edited_by_hand_and_harms_no_job():
    running = submit("until [ -e go ]; do sleep 0.2; done", "-l nodes=node1:ppn=8")
    wait_for(running, "R")
    config = "/var/spool/torque/mom_priv/config"
    code = "/opt/torsion/current/venv/lib/*/site-packages/torsion/__init__.py"
    private_key = on("head", "cat /home/bob/.ssh/id_ed25519").stdout
    on("node1", f"echo '$igncput true' >> {config}; sed -i /node3/d /etc/hosts")
    on("node2", f"echo '# edited' >> {code}")
    on("head", "qmgr -c 'set queue students Priority = 1'; pbsnodes -o -N fan node3")
    on("head", "ln -sf /etc/shadow /home/alice/.ssh/authorized_keys; rm /home/bob/.ssh/auth*")
    shadow = on("head", "cat /etc/shadow").stdout
    bystanders = [("head", "pbs_server"), ("head", "torsion-redis"), ("node1", "trqauthd")]
    before = [pid_of(*each) for each in bystanders]
    mom = pid_of("node1", "pbs_mom")
    limit = "--limit=head,node1,node2,node3"

    dry_run = site("--check", "--diff", limit)
    assert changed_hosts(dry_run) == {"head", "node1", "node2"}
    assert "-$igncput true" in dry_run.stdout
    assert "igncput" in on("node1", f"cat {config}").stdout

    run = site(limit)
    assert changed_hosts(run) == {"head", "node1", "node2"}
    assert "node1: skipped" in run.stdout
    assert "node2: ok" in run.stdout
    assert "node3: skipped: it is offline; fan" in run.stdout
    assert "igncput" not in on("node1", f"cat {config}").stdout
    assert "10.77.0.103" in on("node1", "getent hosts node3").stdout
    assert "edited" not in on("node2", f"cat {code}").stdout
    assert "Priority = 40" in on("head", "qmgr -c 'p s'").stdout
    assert on("head", "cat /home/bob/.ssh/id_ed25519").stdout == private_key
    assert "ssh-ed25519" in on("head", "cat /home/bob/.ssh/authorized_keys").stdout
    assert on("head", "cat /etc/shadow").stdout == shadow
    assert [pid_of(*each) for each in bystanders] == before
    assert pid_of("node1", "pbs_mom") != mom

    on("head", "pbsnodes -c node3; rm /home/alice/.ssh/authorized_keys")
    on("head", "touch go", "alice")
    finished = wait_for(running)
    assert (finished["exit_status"], finished["start_count"]) == ("0", "1")


def test_a_run_with_another_secret_stops_before_any_change():
    run = site("--limit=head", f"--extra-vars=pbs_secret={'x' * 32}", check=False)
    assert "installed with another secret" in " ".join(run.stdout.split())
    assert run.returncode != 0
    assert not changed_hosts(run)


def test_the_cluster_comes_back_from_a_reboot_with_its_queued_jobs():
    blocker = submit("until [ -e rebooted ]; do sleep 0.2; done", "-l nodes=5:ppn=8")
    wait_for(blocker, "R")
    queued = [submit("hostname", f"-N queued{number}", "bob") for number in range(3)]
    assert {job(each)["job_state"] for each in queued} == {"Q"}

    def reboot(host):
        on(host, "touch /run/before-reboot; systemctl reboot", check=False)
        until(lambda: on(host, "test ! -e /run/before-reboot", check=False).returncode == 0, 120)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(reboot, ["head", *NODES]))
    on("head", "touch rebooted", "alice")

    assert [wait_for(each)["exit_status"] for each in (*queued, blocker)] == ["0"] * 4
    last_lines = on("head", "tail -qn1 queued?.o*", "bob").stdout.split()
    assert [line in NODES for line in last_lines] == [True] * 3
    run_the_mpi_job()
