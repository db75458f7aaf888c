"""What the install asks of the host's own services: logind, sshd and systemd-tmpfiles."""

import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from ansible_collections.torsion.cluster.plugins.module_utils import accounts, openssh
from ansible_collections.torsion.cluster.plugins.module_utils import host as host_utils
from ansible_collections.torsion.cluster.plugins.modules import homes, units
from tests.support.cluster import until
from torsion.admin.controller.site.description import Host, Site, User
from torsion.admin.controller.site.firewall import networks_of
from torsion.admin.controller.site.keys import Keys, Trust
from torsion.admin.controller.site.templates import Templates
from torsion.admin.layout import Layout

HEAD, NODE = Host("head", "192.0.2.1", serves=True), Host("n1", "192.0.2.2", computes=True)
SITE = Site("head", (HEAD, NODE), {}, {})


def render(template, host, site=SITE, **variables):
    return Templates("").render(template, site=site, host=host, layout=Layout(), **variables)


@pytest.mark.parametrize("action", ["restart", "reload"])
def test_logind_gets_a_signal_and_no_restart(tmp_path, monkeypatch, action):
    monkeypatch.setattr(host_utils, "_MARKS", tmp_path)
    host_utils.set_marks(action, ["systemd-logind"])
    module = SimpleNamespace(params={"ours": []})
    state = {"NeedDaemonReload": "no", "ActiveState": "active"}
    (command,) = units.commands_for(module, "systemd-logind", state)
    assert (command[0], "--signal=HUP" in command) == ("kill", True)


def test_just_the_hosts_addresses_are_exempt_from_penalties():
    more = Host("n2", "192.0.2.3"), Host("n3", "2001:db8::3")
    site = replace(SITE, hosts=(*SITE.hosts, *more))
    assert networks_of(site.hosts) == ("192.0.2.1/32", "192.0.2.2/31", "2001:db8::3/128")


def test_the_sites_own_exemptions_stay_in_force(tmp_path):
    (tmp_path / "sshd_config.d").mkdir()
    (ours := tmp_path / "sshd_config.d/00.conf").write_text("PerSourcePenaltyExemptList 192.0.2.9")
    (tmp_path / "sshd_config").write_text(
        "#PerSourcePenaltyExemptList 0.0.0.0/0\n  persourcepenaltyexemptlist=198.51.100.0/24\r\n"
    )
    assert openssh.exemptions("192.0.2.1", ours).endswith(" 192.0.2.1,198.51.100.0/24\n")


@pytest.mark.skipif(not shutil.which("systemd-tmpfiles"), reason="systemd is not installed")
@pytest.mark.parametrize("folder", ["scratch", "100%scratch[1]"])
def test_only_the_files_of_jobs_are_spared_from_ageing(tmp_path, folder):
    scratch = tmp_path / folder
    spared = [scratch / "7.head/data", scratch / "8-1.head.1.2/data"]
    spared.append(tmp_path / "pbs.9.head.0eb1/data")
    for path in (*spared, other := scratch / "other/data"):
        path.parent.mkdir(parents=True)
        path.touch()
    rules = render("tmpfiles.conf.j2", replace(NODE, mom_options=(("tmpdir", f"{scratch}/"),)))
    rules = rules.replace("x /var/tmp/", f"x {tmp_path}/") + f"e {tmp_path} - - - 1ms\n"

    def has_aged():
        subprocess.run(["systemd-tmpfiles", "--clean", "-"], input=rules, text=True, check=True)
        return not other.exists()

    until(has_aged)
    assert all(path.exists() for path in spared)


def test_a_directorys_names_are_not_misread_by_sshd_or_pam():
    names = ("carol@ad.example.com", "AD\\dave", "erin smith")
    keys, host = Keys("secret", Trust(barred_users=names)), replace(NODE, ssh_needs_job=True)
    barring = render("sshd_config.j2", host, keys=keys, admins=["root"])
    assert "DenyUsers carol?ad.example.com\nDenyUsers AD?dave\nDenyUsers erin?smith\n" in barring
    exempting = render("sshd_config.j2", host, keys=keys, admins=names)
    assert "Match User *,!carol@ad.example.com,!AD?dave,!erin?smith\n" in exempting
    assert f"user in [{':'.join(names)}]\n" in render("pam_sshd.j2", host, admins=names)


def test_a_directorys_account_is_never_created_on_a_host():
    user = dict.fromkeys(User.__struct_fields__, "")
    user |= {"name": "carol@ad.example.com", "uid": 54321}
    problems = list(accounts.account_problems([user], {"hpc@ad.example.com": 54322}))
    assert ["join the host" in problem for problem in problems] == [True, True]


def run(argv):
    done = subprocess.run(argv, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.skipif(not shutil.which("ssh"), reason="OpenSSH is not installed")
def test_an_earlier_list_of_known_hosts_does_not_hide_the_clusters_authority(tmp_path):
    (drop_ins := tmp_path / "ssh_config.d").mkdir()
    (main := tmp_path / "ssh_config").write_text(f"Include {drop_ins}/*.conf\n")
    ours, module = drop_ins / openssh.KNOWN_HOSTS_LIST.name, SimpleNamespace(run_command=run)
    assert not openssh.known_hosts_list(module, "head", ours)
    for theirs in ("/var/lib/sss/pubconf/known_hosts", "/etc/other_hosts"):
        (drop_ins / "04-ipa.conf").write_text(f"GlobalKnownHostsFile {theirs}\n")
        ours.write_text(openssh.known_hosts_list(module, "head", ours))
        in_force = run(["ssh", "-G", "-F", main, "head"])[1]
        assert f"globalknownhostsfile {theirs} /etc/ssh/ssh_known_hosts\n" in in_force


def test_the_file_that_switches_host_based_authentication_off_is_named(tmp_path):
    (drop_ins := tmp_path / "sshd_config.d").mkdir()
    (drop_ins / "torsion.conf").write_text("HostbasedAuthentication yes\n")

    def warnings(value):
        in_force, needs = {"hostbasedauthentication": value}, {"HostbasedAuthentication": "yes"}
        return " ".join(openssh.overridden(in_force, needs, drop_ins / "00.conf"))

    assert not warnings("yes")
    assert f"see that {tmp_path}/sshd_config includes" in warnings("no")
    (drop_ins / "10-cis.conf").write_text("hostbasedauthentication no\r\n")
    assert f"remove that setting from {drop_ins}/10-cis.conf" in warnings("no")


@pytest.mark.parametrize("hooks", [("Pre", "StartPost", "StopPost"), ("Pre", "StopPost")])
def test_the_hosts_file_outlasts_cloud_init_whether_or_not_that_fails(tmp_path, hooks):
    unit = re.sub("/etc/|/run/", f"{tmp_path}/", render("cloud-init.service.j2", NODE))
    before, after, *at_shutdown = (re.search(f"{hook}=-(.*)", unit)[1] for hook in hooks)
    (hosts := tmp_path / "hosts").write_text("ours")
    subprocess.run(before, shell=True, check=True)
    hosts.write_text("cloud-init's")
    subprocess.run(after, shell=True, check=True)
    assert hosts.read_text() == "ours"
    hosts.write_text("with a new node")
    for command in at_shutdown:
        subprocess.run(command, shell=True, check=True)
    assert hosts.read_text() == "with a new node"


def test_a_home_that_only_its_owner_can_make_or_see_stops_no_run(tmp_path, monkeypatch):
    """Root is squashed here as on a file server: it sees nothing, and may make nothing."""
    account, root, warnings = pwd.getpwuid(os.getuid()), os.getpid(), []
    real_mkdir, real_lexists = Path.mkdir, os.path.lexists

    def mkdir(path, *arguments, **options):
        if os.getpid() == root or path.name == "refused":
            raise PermissionError(13, "Permission denied")
        real_mkdir(path, *arguments, **options)

    def converge(name):
        entry = pwd.struct_passwd((*account[:5], str(tmp_path / name), account.pw_shell))
        monkeypatch.setattr(pwd, "getpwnam", lambda _: entry)
        module = SimpleNamespace(params={"skip_under": []}, check_mode=False, warn=warnings.append)
        return homes.converge(module, {"name": name, "ssh_keys": []})

    monkeypatch.setattr(Path, "mkdir", mkdir)
    monkeypatch.setattr(os, "initgroups", lambda *_: None)
    monkeypatch.setattr(os.path, "lexists", lambda p: os.getpid() != root and real_lexists(p))
    assert str(tmp_path / "ana") in converge("ana")
    assert (converge("ana"), warnings) == ([], [])
    assert converge("refused") == []
    assert "create it there" in warnings[0]


def test_a_home_on_a_file_server_that_hangs_stops_no_run(monkeypatch):
    account, root, warnings = pwd.getpwuid(os.getuid()), os.getpid(), []

    def hang(path):
        assert os.getpid() != root, "nothing would end this wait"
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGALRM)

    module = SimpleNamespace(params={"skip_under": []}, check_mode=False, warn=warnings.append)
    with monkeypatch.context() as patch:
        patch.setattr(os, "initgroups", lambda *_: None)
        patch.setattr(os.path, "lexists", hang)
        assert homes.converge(module, {"name": account.pw_name, "ssh_keys": []}) == []
    assert "does not answer" in warnings[0]


@pytest.mark.parametrize(
    ("program", "key", "warns"),
    [(0o2555, 0o600, True), (0o2555, 0o640, False), (0o4755, 0o600, False)],
)
def test_a_host_key_that_ssh_keysign_cannot_read_is_named(tmp_path, program, key, warns):
    paths = tmp_path / "ssh-keysign", tmp_path / "key"
    assert not list(openssh.closed_key(*paths))
    for path, mode in zip(paths, (program, key), strict=True):
        path.touch()
        path.chmod(mode)
    assert (f"chmod 0640 {paths[1]}" in " ".join(openssh.closed_key(*paths))) == warns


def test_a_mount_whose_server_has_gone_does_not_hang_the_run(tmp_path, monkeypatch):
    for name, script in {"systemctl": "exec tail -f /dev/null", "journalctl": ""}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(units, "_SECONDS_FOR_A_MOUNT", 0.01)
    module = SimpleNamespace(run_command=run, fail_json=lambda message, **_: sys.exit(message))
    with pytest.raises(SystemExit, match="its file server has not answered"):
        units.systemctl(module, "data.mount", ["restart", "data.mount"])
