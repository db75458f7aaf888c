"""The distributions' data, and the decisions and files of the appliance's roles."""

import os
import pwd
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from ansible_collections.torsion.cluster.plugins.module_utils import accounts, shared_home
from ansible_collections.torsion.cluster.plugins.module_utils import host as host_utils
from ansible_collections.torsion.cluster.plugins.modules import preflight
from ansible_collections.torsion.cluster.plugins.modules.nfs_export_check import lockout
from tests.support.cluster import until
from torsion.admin.controller.site.description import Host, Site
from torsion.admin.controller.site.distributions import distribution_of, packages_of
from torsion.admin.controller.site.selinux import selinux_steps
from torsion.admin.controller.site.templates import Templates
from torsion.admin.layout import Layout
from torsion.model.errors import Failure

HEAD = Host("head", "192.0.2.1", serves=True, mpi=("openmpi",))
NODE = Host("n1", "192.0.2.2", computes=True, mpi=("openmpi",))
SITE = Site("head", (HEAD, NODE), {}, {}, shared_home=True, chrony=True)


def distribution(family, name, version):
    return distribution_of(
        {
            "os_family": family,
            "distribution": name,
            "distribution_version": version,
            "distribution_major_version": version.partition(".")[0],
        }
    )


DEBIAN, ROCKY = distribution("Debian", "Debian", "12.11"), distribution("RedHat", "Rocky", "9.4")


def lines_of(template, host, site=SITE, **variables):
    variables = {"layout": Layout(), "distribution": DEBIAN, **variables}
    text = Templates("").render(template, site=site, host=host, **variables)
    return [line for line in text.splitlines() if line and line[0] != "#"]


def test_every_distribution_has_all_that_the_roles_ask_for():
    others = distribution("Debian", "Debian", "13.1"), distribution("Debian", "Ubuntu", "24.04")
    for data in (DEBIAN, ROCKY, *others):
        assert data["known"]
        assert data.keys() - {"python_package"} == DEBIAN.keys()
    assert [data["sssd_config_mode"] for data in (DEBIAN, *others)] == ["0600", "0640", "0600"]
    assert not distribution("Debian", "Ubuntu", "24.10")["known"]
    for facts in (("RedHat", "Rocky", "8.10"), ("Suse", "SLES", "15.6")):
        with pytest.raises(Failure, match=f"does not know {facts[1]} {facts[2]}"):
            distribution(*facts)


def test_a_host_gets_the_packages_of_its_part():
    def added(host, site=SITE, is_client=False):
        return set(packages_of(ROCKY, site, host, is_client)) - set(ROCKY["packages"])

    assert added(NODE) == {"python3.11", "nfs-utils", "openmpi"}
    assert added(NODE, is_client=True) - added(NODE) == {"openmpi-devel"}
    assert added(HEAD) - added(NODE) == {"@redis:7/common", "openmpi-devel"}
    assert "nfs-utils" not in added(HEAD, replace(SITE, hosts=(HEAD,)))


def test_a_stream_counts_as_installed_when_its_package_is():
    def rpm(argv):
        assert argv[-2:] == ["redis", "tcsh"]
        return 1, "redis=installed\npackage tcsh is not installed\n", ""

    module = SimpleNamespace(params={"distribution": ROCKY}, run_command=rpm)
    assert preflight.missing_packages(module, ["@redis:7/common", "tcsh"]) == ["tcsh"]


def test_too_old_a_redis_or_python_is_refused_by_name():
    def problems(data, **said):
        found = {what: preflight.numbers(text) for what, text in said.items()}
        return list(preflight.version_problems(found, data))

    assert problems(ROCKY, Redis="Redis server v=6.2.7 sha=00000000:0", Python="python3.11") == [
        "this Rocky 9.4 has Redis 6.2.7, and Torsion needs 7.0; run `dnf module switch-to redis:7`"
    ]
    jammy = distribution("Debian", "Ubuntu", "22.04")
    assert problems(jammy, Python="Python 3.10.12", Redis="Redis server v=10.0.1") == [
        "this Ubuntu 22.04 has Python 3.10.12, and Torsion needs 3.11; upgrade the distribution"
    ]
    assert "has no working Python" in problems(DEBIAN, Python="")[0]


def test_an_account_that_the_directory_lacks_or_numbers_otherwise_is_named():
    users = [{"name": "root", "uid": 0}, {"name": "daemon", "uid": 2001}, {"name": "no1", "uid": 9}]
    found = list(accounts.directory_problems(users, {"root": 0, "no-such-group": 3000}))
    assert [problem.partition(";")[0] for problem in found] == [
        f"daemon has uid {pwd.getpwnam('daemon').pw_uid} here, not 2001",
        "`getent passwd no1` finds nobody here",
        "`getent group no-such-group` finds nothing here",
    ]


def test_nothing_in_a_nodes_home_is_hidden_unless_the_inventory_says_so(tmp_path):
    def problems(folder=tmp_path, mount=("", ""), may_hide=False):
        return " ".join(shared_home.mount_problems(folder, mount, may_hide))

    (tmp_path / "lost+found").mkdir()
    assert not problems()
    (tmp_path / "alice").mkdir()
    (tmp_path / ".notes").touch()
    assert "would hide what this host has there (.notes, alice)" in problems()
    assert not problems(may_hide=True)
    assert "is a mount of /dev/sda3 (xfs)" in problems(mount=("/dev/sda3", "xfs"), may_hide=True)
    (tmp_path / "link").symlink_to("lost+found")
    assert "is a link to lost+found" in problems(tmp_path / "link", may_hide=True)


@pytest.mark.parametrize(
    ("source", "heads"),
    [("192.0.2.1:/home", True), ("HEAD:/home/", True), ("nas:/home", False), ("head:/srv", False)],
)
def test_only_the_heads_home_counts_as_mounted(source, heads):
    mounts = f"/dev/sda3 /home xfs rw 0 0\n{source} /home nfs4 rw 0 0\nx /home/y tmpfs rw 0 0\n"
    mount = shared_home.mounted_at(preflight.HOME, mounts)
    assert shared_home.is_heads(mount, ["192.0.2.1", "head"]) == heads


def login_at(home, uid=0):
    return SimpleNamespace(pw_name="ops", pw_dir=home, pw_uid=os.getuid() + uid, pw_gid=os.getgid())


def test_a_mount_that_would_take_away_ansibles_key_is_refused(tmp_path):
    def problem(local, exported):
        for side, keys in (("home", local), ("export", exported)):
            (tmp_path / side / "ops/.ssh").mkdir(parents=True, exist_ok=True)
            (tmp_path / side / "ops/.ssh/authorized_keys").write_text(keys)
        login = login_at(tmp_path / "home/ops")
        return lockout(login, tmp_path / "export", str(tmp_path / "home"), "nas:/home")

    key, other = "ssh-ed25519 AAAAkey ops@desk\n", "ssh-rsa AAAAother\n"
    assert "has none of the keys" in problem(key, f"{other}# {key}")
    assert not problem(key, f'{other}from="192.0.2.9" ssh-ed25519 AAAAkey\r\n')
    assert not problem("", other)


def test_a_mount_that_would_take_away_ansibles_home_is_refused(tmp_path):
    def problem(home, uid=0):
        return lockout(login_at(home, uid), tmp_path, "/home", "head:/home")

    assert not problem("/var/lib/ops")
    assert "would lock Ansible's login ops out" in problem("/home/ops")
    (tmp_path / "ops").mkdir()
    assert not problem("/home/ops")
    assert problem("/home/ops", uid=1)


def test_home_is_exported_to_the_clusters_hosts_alone():
    assert lines_of("exports.j2", HEAD) == ["/home 192.0.2.2(rw,sync,root_squash,no_subtree_check)"]
    over_ipv6 = replace(SITE, hosts=(replace(HEAD, address="2001:db8::1"),))
    assert "What=[2001:db8::1]:/home" in lines_of("home.mount.j2", NODE, over_ipv6)


def test_a_login_host_sees_a_jobs_output_as_soon_as_it_exists():
    for submits in (True, False):
        unit = "".join(lines_of("home.mount.j2", replace(NODE, submits=submits)))
        assert ("lookupcache=positive" in unit) == submits


def test_nodes_follow_the_heads_clock_and_a_container_sets_none():
    assert lines_of("chrony.conf.j2", NODE)[0] == "server 192.0.2.1 iburst"
    assert lines_of("chrony.conf.j2", HEAD)[0] == "include /etc/chrony/chrony.conf"
    own = replace(SITE, time_servers=("ntp.example",))
    assert lines_of("chrony.conf.j2", HEAD, own)[0] == "server ntp.example iburst"
    off = replace(own, chrony=False)
    assert lines_of("chrony.conf.j2", HEAD, off) == ["include /etc/chrony/chrony.conf"]
    for site in (SITE, off):
        for contained in (True, False):
            options = lines_of("chrony.service.j2", NODE, site, in_container=contained)[-1]
            assert options.endswith(' -x"') == contained


@pytest.mark.skipif(not shutil.which("systemd-tmpfiles"), reason="systemd is not installed")
def test_undelivered_output_goes_only_when_it_is_older_than_the_limit(tmp_path):
    (tmp_path / "undelivered").mkdir()
    (output := tmp_path / "undelivered/1.head.OU").touch()
    os.utime(output, (0, 0))  # written long ago, and only now given up on
    assert "undelivered" not in "".join(lines_of("tmpfiles.conf.j2", NODE))
    limited = replace(NODE, undelivered_keep_days=3)
    *_, rule = lines_of("tmpfiles.conf.j2", limited, layout=Layout(home=str(tmp_path)))

    def is_cleaned(rule):
        subprocess.run(["systemd-tmpfiles", "--clean", "-"], input=rule, text=True, check=True)
        return not output.exists()

    assert not is_cleaned(rule)
    until(lambda: is_cleaned(rule.replace(":3d", ":3ms")))


def test_a_combination_that_is_known_to_be_broken_is_refused():
    def problems(data, enforcing=False, fips=False, **host):
        params = {"distribution": data, "host": {"mpi": [], "ssh_needs_job": False, **host}}
        return " ".join(preflight.broken_combinations(params, enforcing, fips))

    noble = distribution("Debian", "Ubuntu", "24.04")
    assert "rank 0 of 1" in problems(noble, mpi=["openmpi", "mpich"])
    assert "set pbs_ssh_needs_job: false" in problems(ROCKY, enforcing=True, ssh_needs_job=True)
    assert "FIPS" in problems(ROCKY, fips=True)
    assert not problems(noble, mpi=["openmpi"], ssh_needs_job=True)
    assert not problems(ROCKY, enforcing=True, mpi=["mpich"])


def test_selinux_is_on_only_once_it_has_a_policy(monkeypatch, tmp_path):
    monkeypatch.setattr(host_utils, "_SELINUX", tmp_path)
    assert host_utils.selinux_mode() == "disabled"
    (tmp_path / "class").mkdir()
    (tmp_path / "enforce").write_text("0")
    assert host_utils.selinux_mode() == "disabled"
    (tmp_path / "class/file").mkdir()
    assert host_utils.selinux_mode() == "permissive"
    (tmp_path / "enforce").write_text("1")
    assert host_utils.selinux_mode() == "enforcing"


def test_selinux_lets_redis_have_its_port_and_directory_and_sshd_read_shared_homes():
    def commands(host):
        site = replace(SITE, shared_dirs=("/home",))
        return [step["run"].split(" || ")[0] for step in selinux_steps(ROCKY, site, host)]

    assert commands(NODE) == ["setsebool -P use_nfs_home_dirs on", "setsebool -P ssh_keysign on"]
    port, data, *_ = commands(HEAD)
    assert port == "semanage port --add --type redis_port_t --proto tcp 15001"
    assert "--type redis_var_lib_t '/var/lib/torsion-redis(/.*)?'" in data
    unit = {"account": "redis", "program": "redis-server"}
    assert "NoNewPrivileges=yes" in lines_of("torsion-redis.service.j2", HEAD, **unit)
    unit["selinux"] = True
    assert "NoNewPrivileges=yes" not in lines_of("torsion-redis.service.j2", HEAD, **unit)
