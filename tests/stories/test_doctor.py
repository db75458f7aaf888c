"""`torsion doctor` and `torsion report` on a live cluster."""

import getpass
import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import redis

from tests.support.cluster import TORSION, until
from tests.support.sshd import closed_port, running_sshd
from tests.support.terminal import on_terminal
from torsion.admin.controller.site.keys import Keys
from torsion.runtime.settings import load_settings

CHAIN = "trqauthd redis server scheduler nodes clocks names certificates disk queues acls"
# As on a cluster's host, which has none of the libraries that the inventory's machine needs.
AS_ON_A_HOST = (
    "import sys; from torsion.admin.cli import main;"
    "sys.modules.update(dict.fromkeys('ansible cryptography fabric invoke jinja2 paramiko"
    " packaging ruamel yaml torsion.admin.controller'.split())); main()"
)


def doctor(cluster, *args, **options):
    done = cluster.run(*TORSION, "doctor", "--json", *args, check=False, **options)
    assert done.stderr == ""
    found = json.loads(done.stdout)
    assert done.returncode == bool(found["faults"])
    return found["checks"]


def having(status, checks):
    return [check for check in checks if check["status"] == status]


def only_fault(checks):
    faults = having("fault", checks)
    assert len(faults) == 1, faults
    return faults[0]


def follow(cluster, fix):
    """Types the fix's command."""
    cluster.run("sh", "-c", re.search("`(.*?)`", fix)[1])


@contextmanager
def login_host(cluster, name):
    """A further submit host, with its own credential and trqauthd. Yields its variables."""
    config, home = cluster.dir / "server/torsion.toml", cluster.work / name
    settings, keys = load_settings(config), Keys((cluster.dir / "etc/secrets/cluster").read_text())
    acl = cluster.dir / "redis/users.acl"
    before = acl.read_text()
    rule = re.search("^user host:localhost .*", before, re.MULTILINE)[0]
    acl.write_text(f"{before}{rule.replace('localhost', name)}\n")
    where = settings.redis
    with redis.Redis(
        where.address,
        where.port,
        username="admin",
        password=keys.password("admin"),
        ssl=True,
        ssl_ca_certs=where.ca_file,
    ) as admin:
        admin.acl_load()
    home.mkdir()
    text = config.read_text().replace('\nhost = "localhost"', f'\nhost = "{name}"')
    text = text.replace(settings.socket, f"{home}/socket").replace(settings.home, str(home))
    (home / "torsion.toml").write_text(text)
    argv = [sys.executable, "-m", "torsion.authd", "--config", home / "torsion.toml"]
    process = subprocess.Popen(argv)
    try:
        until((home / "socket").exists)
        yield {"TORSION_SOCKET": f"{home}/socket", "TORSION_CONFIG": f"{home}/torsion.toml"}
    finally:
        process.terminate()
        process.wait()
        acl.write_text(before)


@pytest.fixture(autouse=True)
def _open_again(cluster):
    yield
    cluster.qmgr(
        "set server scheduling = True, acl_host_enable = False, acl_user_enable = False\n"
        "set queue batch acl_host_enable = False"
    )


def test_a_healthy_cluster_gets_one_quiet_line_for_each_link(cluster):
    as_on_a_node = AS_ON_A_HOST.replace(" ruamel", " rich ruamel")
    lines = cluster.run(sys.executable, "-c", as_on_a_node, "doctor").stdout.splitlines()
    assert [line.split()[:2] for line in lines[:-1]] == [["ok", name] for name in CHAIN.split()]
    assert lines[-1] == "0 faults, 0 warnings"


def test_labels_are_coloured_on_a_terminal(cluster):
    with on_terminal(
        cluster, "sh", "-c", 'NO_COLOR= "$@" >&2', "-", *TORSION, "doctor"
    ) as terminal:
        until(lambda: "\033[32mok       \033[0mredis" in terminal.shown())


def test_an_ordinary_user_is_told_what_needs_root(cluster, users):
    checks = doctor(cluster, user=users[0])
    assert [check["check"] for check in having("ok", checks)] == CHAIN.split()
    (skipped,) = having("skipped", checks)
    assert "only root can check this host's credential" in skipped["text"]


def test_the_report_has_a_job_that_has_just_ended(cluster):
    cluster.wait(cluster.submit("sleep 1; exit 3", "-A", "grant7", "-l", "nodes=1:ppn=2,mem=1gb"))
    argv = sys.executable, "-c", AS_ON_A_HOST, "report", "--json", "--account", "grant7"
    (row,) = until(lambda: json.loads(cluster.run(*argv).stdout)["by"]["user"])
    assert (row["name"], row["jobs"], row["failed"]) == (getpass.getuser(), 1, 1)
    assert 0 <= row["memory_efficiency_percent"] < 50


@pytest.mark.parametrize(
    ("daemon", "check", "host"),
    [
        ("trqauthd", "trqauthd", "localhost"),
        ("redis", "redis", "localhost"),
        ("pbs_server", "server", "localhost"),
        ("pbs_sched", "scheduler", "localhost"),
        ("pbs_mom@node2", "nodes", "node2"),
    ],
)
def test_a_dead_daemon_alone_is_blamed_and_the_fix_works(cluster, daemon, check, host):
    cluster.kill(daemon)
    try:
        checks = doctor(cluster)
        fault = only_fault(checks)
        assert (fault["check"], fault["hosts"]) == (check, [host])
        assert "is not running" in fault["text"]
        assert all(each["text"].endswith(f"fault in {check}") for each in having("skipped", checks))
        follow(cluster, fault["fix"])
        until(lambda: not having("fault", doctor(cluster)))
    finally:
        cluster.up()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("daemon", "check", "words"),
    [
        ("trqauthd", "trqauthd", "trqauthd.sock does not answer"),
        ("redis", "redis", "takes a connection and does not greet"),
        ("pbs_server", "server", "pbs_server was stopped by a signal"),
    ],
)
def test_a_frozen_daemon_is_blamed_too(cluster, daemon, check, words):
    cluster.kill(daemon, signal.SIGSTOP)
    try:
        fault = only_fault(doctor(cluster))
        assert fault["check"] == check
        assert words in fault["text"]
    finally:
        cluster.kill(daemon, signal.SIGCONT)
    until(lambda: not having("fault", doctor(cluster)))


def test_an_acl_that_knows_either_name_of_the_head_node_lets_jobs_in_and_qrun_work(cluster, users):
    user = users[0]
    cluster.qmgr("set server host_aliases += localhost:head.campus.example")
    for name in ("localhost", "head.campus.example", "HEAD"):
        cluster.qmgr(
            f"set server scheduling = False, managers = {user}@{name}\n"
            f"set server acl_host_enable = True, acl_hosts = {name}\n"
            f"set queue batch acl_host_enable = True, acl_hosts = {name}"
        )
        job = cluster.submit("true", user=user)
        cluster.run("qrun", job, user=user)
        assert cluster.wait(job)["exit_status"] == "0"
    cluster.qmgr("set server scheduling = True")
    assert {check["status"] for check in doctor(cluster)} == {"ok"}


def test_no_acl_locks_out_root_on_the_server(cluster):
    cluster.qmgr(
        "set server scheduling = False, acl_host_enable = True, acl_hosts = -localhost\n"
        f"set server acl_user_enable = True, acl_users = -{getpass.getuser()}"
    )
    job = cluster.submit("true")
    cluster.run("qrun", job)
    assert cluster.wait(job)["exit_status"] == "0"
    cluster.qmgr("set server scheduling = True")
    assert "shuts out every user" in only_fault(doctor(cluster))["text"]


@pytest.mark.parametrize(("holder", "host"), [("server", "login1"), ("queue batch", "login2")])
def test_refusal_and_doctor_both_name_an_acl_that_shuts_out_a_submit_host(cluster, holder, host):
    cluster.qmgr(f"set {holder} acl_host_enable = True, acl_hosts = localhost")
    with login_host(cluster, host) as there:
        refused = cluster.run("qsub", input="true", env=there, check=False)
        assert refused.returncode != 0
        assert host in refused.stderr
        assert "localhost" in refused.stderr  # what the list does admit
        for seen_from in (there, None):
            fault = only_fault(doctor(cluster, env=seen_from))
            assert (fault["check"], fault["hosts"]) == ("acls", [host])
            assert f"`qmgr -c 'set {holder} acl_hosts += {host}'`" in fault["fix"]
        follow(cluster, fault["fix"])
        cluster.wait(cluster.submit("true", env=there))
        assert not having("fault", doctor(cluster, env=there))


def test_in_a_site_folder_every_host_is_visited_and_a_dead_one_is_a_line(cluster, tmp_path):
    variables = {name: cluster.env[name] for name in ("PATH", "TORSION_CONFIG")}
    with running_sshd(tmp_path, variables) as sshd, closed_port() as dead:
        (tmp_path / "known").write_text(sshd.known())
        (tmp_path / "site.yml").touch()
        (tmp_path / "ansible.cfg").write_text("[defaults]\ninventory = hosts\ntimeout = 60\n")
        (tmp_path / "hosts").write_text(
            "[pbs_servers]\nlocalhost pbs_address=192.0.2.1\n"
            f"[pbs_clients]\ndesk pbs_address=192.0.2.2 ansible_port={dead}\n"
            "twin pbs_address=192.0.2.3\n"
            f"[all:vars]\nansible_host=127.0.0.1\nansible_port={sshd.port}\n"
            f"ansible_ssh_private_key_file={sshd.key}\nansible_become=false\n"
            f"ansible_ssh_common_args='-F none -o UserKnownHostsFile={tmp_path}/known'\n"
        )
        argv = "env", "-u", "TORSION_CONFIG", "-u", "TORSION_SOCKET", *TORSION, "doctor", "--json"
        done = cluster.run(*argv, cwd=tmp_path, check=False)
    assert (done.returncode, done.stderr) == (1, "")
    checks = json.loads(done.stdout)["checks"]
    assert {each["hosts"][0]: each["text"] for each in having("fault", checks)} == {
        "desk": f"cannot connect to port {dead}: Connection refused",
        "twin": "the machine at its address is set up as localhost",
    }
    assert [each["check"] for each in having("ok", checks)] == ["ssh", *CHAIN.split()]
