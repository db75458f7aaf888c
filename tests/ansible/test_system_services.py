"""What the install asks of the host's own services: logind, sshd and systemd-tmpfiles."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from ansible_collections.torsion.cluster.plugins.module_utils import accounts
from ansible_collections.torsion.cluster.plugins.module_utils import host as host_utils
from ansible_collections.torsion.cluster.plugins.modules import ssh_exemptions, units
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
    module = SimpleNamespace(params={"ours": False})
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
    assert ssh_exemptions.text_for("192.0.2.1", ours).endswith(" 192.0.2.1,198.51.100.0/24\n")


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
