"""A service of the site is undone exactly as far as the playbooks set it up."""

import grp
import os
import pwd
import subprocess
import sys
from types import SimpleNamespace

import pytest

from ansible_collections.torsion.cluster.plugins.module_utils import service_problems
from ansible_collections.torsion.cluster.plugins.module_utils.site_service import (
    CommandFailed,
    SiteService,
    recorded_services,
)
from ansible_collections.torsion.cluster.plugins.modules.site_service import set_up
from ansible_collections.torsion.cluster.plugins.modules.uninstall import undo_services
from torsion.admin.controller.site.service_plan import described
from torsion.admin.controller.site.services import Mount

OWNER = {"owner": pwd.getpwuid(os.getuid()).pw_name, "group": grp.getgrgid(os.getgid()).gr_name}


@pytest.fixture
def root(tmp_path, host_records):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


def service(root, files=None, switches=(), check=False):
    """Sets it up, or undoes it if `files` is None. Returns whether that is a change."""

    def run_command(argv, **_):
        done = subprocess.run(argv, cwd=root, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    params = {"restarts": [], "reloads": [], "packages": [], "package_format": None, "purge": False}
    params["files"] = [{"dest": str(root / n), "content": "ours", **OWNER} for n in files or ()]
    params["steps"] = [
        {"unless": f"test -d {name}", "run": f"mkdir {name}", "undo": f"rmdir {name}"}
        for name in switches
    ]
    module = SimpleNamespace(check_mode=check, params=params, run_command=run_command)
    each = SiteService(module, "demo")
    each.remove() if files is None else set_up(module, each)
    return bool(each.diffs)


def contents(root):
    return {path.name: path.is_dir() or path.read_text() for path in root.iterdir()}


def test_what_the_site_had_comes_back_and_what_is_dropped_goes(root):
    (root / "a").write_text("theirs")
    (root / "had").mkdir()
    before, everything = contents(root), (["a", "b"], ["had", "new", "other"])
    assert service(root, *everything, check=True)
    assert (contents(root), recorded_services()) == (before, [])
    assert service(root, *everything)
    assert not service(root, *everything)
    assert service(root, ["a"], ["new"])
    assert contents(root) == {"a": "ours", "had": True, "new": True}
    assert service(root, check=True)
    assert recorded_services() == ["demo"]
    assert service(root)
    assert (contents(root), recorded_services()) == (before, [])


def test_an_undo_that_fails_is_tried_again_by_the_next_run(root):
    service(root, ["unit"], ["mount"])
    (root / "mount/in-use").touch()
    with pytest.raises(CommandFailed, match="`rmdir mount` failed"):
        service(root)
    assert "unit" in contents(root)
    (root / "mount/in-use").unlink()
    service(root)
    assert not contents(root)


def test_a_mount_that_is_in_use_does_not_keep_uninstall_from_the_rest(root):
    service(root, ["unit"], ["mount"])
    warnings = []
    busy = SimpleNamespace(
        check_mode=False, warn=warnings.append, run_command=lambda *_, **__: (1, "", "busy")
    )
    list(undo_services(busy))
    assert warnings == ["`rmdir mount` failed: busy"]
    assert (contents(root), recorded_services()) == ({"mount": True}, [])


@pytest.mark.parametrize("unit", ["sssd", "nslcd", "winbind"])
def test_the_sites_own_way_to_its_directory_is_not_taken_over(unit):
    module = SimpleNamespace(run_command=lambda argv: (int(argv[-1] != unit), "", ""))
    (problem,) = service_problems.takeover_problems(module, ["ldap"])
    assert f"runs {unit}" in problem


def test_no_firewall_is_switched_on_between_the_sites_file_server_and_its_clients(monkeypatch):
    def problems(on, own_exports):
        monkeypatch.setattr(service_problems, "is_on", lambda *_: on)
        module = SimpleNamespace(run_command=lambda argv: (int(argv[-1] != "nfs-server"), "", ""))
        return " ".join(service_problems.firewall_problems(module, "ufw", own_exports))

    assert "its clients would hang" in problems(on=False, own_exports=True)
    assert not problems(on=True, own_exports=True)
    assert not problems(on=False, own_exports=False)


@pytest.fixture
def _local_accounts(tmp_path, monkeypatch):
    (tmp_path / "passwd").write_text("root:x:0\nops2:x:9\n")
    monkeypatch.setattr(service_problems, "_PASSWD", tmp_path / "passwd")


@pytest.mark.usefixtures("host_records", "_local_accounts")
def test_uninstall_does_not_cut_off_a_login_from_the_directory(monkeypatch):
    module = SimpleNamespace(check_mode=False, fail_json=sys.exit)
    SiteService(module, "ldap").apply(())
    monkeypatch.setenv("SUDO_USER", "ops")
    with pytest.raises(SystemExit, match="login ops comes from LDAP"):
        list(undo_services(module))
    assert recorded_services() == ["ldap"]
    monkeypatch.setenv("SUDO_USER", "ops2")
    list(undo_services(module))
    assert recorded_services() == []


@pytest.mark.usefixtures("_local_accounts")
def test_the_directory_of_ansibles_own_login_is_not_dropped():
    def problems(login, dropped=("ldap",)):
        return " ".join(service_problems.drop_problems(dropped, login))

    assert "would lock Ansible's login ops out" in problems("ops")
    assert not problems("ops2")
    assert not problems("ops", dropped=["lmod"])


def test_a_mount_neither_hides_files_nor_covers_the_sites_own_mount(root):
    def problems(table="", source="nas:/x", autofs=False):
        mount = described(Mount(str(root), source, autofs=autofs))
        return " ".join(service_problems.mount_problems(mount, table, may_hide_home=True))

    assert not problems()
    (root / "thesis").touch()
    assert "would hide what this host has there (thesis)" in problems()
    assert "list it in pbs_shared_dirs" in problems(f"nas:/x {root} nfs4 rw 0 0")
    ours = f"/etc/auto.torsion+x {root} autofs rw,direct 0 0\nnas:/x {root} nfs4 rw 0 0"
    assert not problems(ours, autofs=True)
    assert "cannot change the way" in problems(ours)
    assert "cannot change the way" in problems(ours, "nas:/x/&", autofs=True)
