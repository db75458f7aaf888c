"""The inventory's mounts, directory, modules and mail, and the files that follow from them."""

import configparser
import json
import shutil
import subprocess

import pytest

from torsion.admin.controller.inventory.loading import load
from torsion.admin.controller.site.keys import Keys
from torsion.admin.controller.site.service_plan import mount_plan, mounts_of, services_of
from torsion.admin.controller.site.services import Mount
from torsion.admin.controller.site.templates import Templates
from torsion.model.errors import Failure

LDAP = {"pbs_ldap_uri": "ldap://ldap.example.org", "pbs_ldap_base": "dc=example, dc=org"}
BIND = {"pbs_ldap_bind_dn": "cn=reader", "pbs_ldap_password": "hunter2 #;%"}
DISTRIBUTION = {"sssd_services": [], "ca_bundle": "/system.crt"}


@pytest.fixture
def read(tmp_path):
    def read(**variables):
        inventory = {
            "pbs_servers": {"hosts": {"head": {"ansible_host": "192.0.2.1"}}},
            "pbs_nodes": {"hosts": {"n1": {"ansible_host": "192.0.2.2", "pbs_np": 1}}},
            "all": {"vars": variables},
        }
        (tmp_path / "hosts.yml").write_text(json.dumps(inventory))
        return load([str(tmp_path / "hosts.yml")]).site

    return read


def render(template, site, **variables):
    return Templates("").render(
        template, site=site, host=site.server, distribution=DISTRIBUTION, **variables
    )


def test_a_cluster_that_asks_for_nothing_gets_no_service(read):
    site = read()
    assert [services_of(site, host) for host in site.hosts] == [[], []]


def test_a_node_watches_each_mount_and_the_directory(read):
    mounts = {"/apps/": "head:/apps/", "/home": "nas:/export/home/&"}
    site = read(pbs_mounts=mounts, **LDAP)
    head, node = site.hosts
    assert node.mom_options == (
        *(("shared_dir", path) for path in ("/apps", "/home", "/home/.server")),
        ("sssd_domain", "ldap"),
    )
    assert [mount.path for mount in mounts_of(site, head)] == ["/home"]
    files = mount_plan(mounts_of(site, node))["mount_files"]
    unit, wildcard, master = (render(each["template"], site, **each["vars"]) for each in files)
    assert "What=192.0.2.1:/apps\nWhere=/apps\n" in unit
    assert "\n* -fstype=nfs,hard,nosuid,nodev,lookupcache=positive nas:/export/home/&\n" in wildcard
    assert f"\n/home {files[1]['dest']} " in master


def test_a_host_watches_just_the_directories_that_it_mounts(read):
    head, node = read(pbs_mounts={"/data": "N1:/data", "/home": "n1:/home/&"}).hosts
    assert node.mom_options == (("usecp", "*:/data /data"), ("usecp", "*:/home /home"))
    assert head.mom_options == tuple(("shared_dir", p) for p in ("/data", "/home", "/home/.server"))


def test_a_mount_needs_no_hosts_file_and_never_fails_in_the_background(read):
    mounts = {"/a": {"source": "Head:/", "options": "rw,bg,intr"}, "/b": "[2001:db8::9]:/b/&"}
    assert read(pbs_mounts=mounts).services.mounts == (
        Mount("/a", "192.0.2.1:/", "rw,intr"),
        Mount("/b", "[2001:db8::9]:/b/&", autofs=True),
    )


@pytest.mark.skipif(not shutil.which("systemd-escape"), reason="systemd is not installed")
@pytest.mark.parametrize("path", ["/data", "/nfs/my-lab/v1.2_x", "/.hidden/.too"])
def test_a_mount_unit_has_the_name_that_systemd_demands(path):
    argv = ["systemd-escape", "--path", "--suffix=mount", path]
    assert Mount(path, "nas:/").unit == subprocess.check_output(argv, text=True).strip()


def test_sssd_verifies_its_server_by_default(read):
    site = read(**LDAP, **BIND, pbs_ldap_options={"Offline_Timeout": 5})
    config = configparser.ConfigParser(interpolation=None)
    config.read_string(render("sssd.conf.j2", site))
    domain = config["domain/ldap"]
    assert (domain["ldap_id_use_start_tls"], domain["ldap_tls_reqcert"]) == ("true", "demand")
    assert (domain["ldap_default_authtok"], domain["offline_timeout"]) == ("hunter2 #;%", "5")


def test_an_authority_is_read_however_it_was_saved_and_its_key_stays_behind(read, tmp_path):
    pem = Keys("secret").tls_authority()
    key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"
    (tmp_path / "ca.crt").write_text(f"Größe\n{pem}\n{key}", "utf-8-sig", newline="\r\n")
    assert read(**LDAP, pbs_ldap_ca="ca.crt").services.ldap.ca.strip() == pem.strip()


@pytest.mark.parametrize(
    ("relay", "next_hop"),
    [("smtp", "[smtp]:25"), ("[smtp]:587", "[smtp]:587"), ("[::1]:465", "[ipv6:::1]:465")],
)
def test_postfix_verifies_the_relay_and_listens_to_nobody(read, relay, next_hop):
    site = read(pbs_mail_relay=relay, pbs_mail_relay_user="me", pbs_mail_relay_password="hunter2")
    settings = render("postfix.cf.j2", site).splitlines()
    wanted = {"smtp_tls_security_level = secure", "master_service_disable = inet"}
    assert wanted | {f"relayhost = {next_hop}"} <= set(settings)
    assert ("smtp_tls_wrappermode = yes" in settings) == relay.endswith("465")
    assert "hunter2" not in str(settings)
    assert f"{next_hop} me:hunter2\n" in render("relay-login.j2", site)


@pytest.mark.parametrize(("shell", "suffix"), [("sh", "sh"), ("tcsh", "csh")])
def test_the_sites_modules_come_first_and_only_once(read, shell, suffix):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    profile = render(f"modules.{suffix}.j2", read(pbs_lmod=True, pbs_module_path="/a, /b/"))
    script = f"{profile * 2}printenv MODULEPATH\n".replace("/usr/share/lmod", "/nonexistent")
    for before, after in (({}, "/a:/b\n"), ({"MODULEPATH": "/own"}, "/a:/b:/own\n")):
        options = {"input": script, "text": True, "env": {"PATH": "/usr/bin:/bin", **before}}
        assert subprocess.check_output([shell, "-f"], **options) == after


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"pbs_mounts": {"data": "nas:/x"}}, "absolute path"),
        ({"pbs_mounts": {"/data/../etc": "nas:/x"}}, "absolute path"),
        ({"pbs_mounts": {"/data": "/dev/sdb1"}}, "SERVER:/PATH"),
        ({"pbs_mounts": {"/data": {"src": "nas:/x"}}}, "give it a `source`"),
        ({"pbs_mounts": {"/data": {"source": "nas:/x/&", "autofs": False}}}, "only autofs"),
        ({"pbs_mounts": {"/a": {"source": "nas:/x", "options": "x-systemd.automount"}}}, "autofs"),
        ({"pbs_mounts": {"/opt": "nas:/x"}}, "needs its own /opt/torsion"),
        ({"pbs_mounts": {"/a": "nas:/x/&", "/a/b": "nas:/y"}}, "beneath /a"),
        ({"pbs_mounts": {"/a": "nas:/x", "/a/": "nas:/y"}}, "listed twice"),
        ({"pbs_mounts": {"/home": "nas:/x"}, "pbs_shared_home": True}, "switch that off"),
        ({"pbs_ldap_uri": "ldap://x"}, "set pbs_ldap_base too"),
        (LDAP | {"pbs_ldap_uri": "ldap.example.org"}, "ldap://HOST"),
        (LDAP | BIND | {"pbs_ldap_tls": False}, "in the clear"),
        (LDAP | {"pbs_ldap_password": "hunter2"}, "set pbs_ldap_bind_dn too"),
        (LDAP | {"pbs_ldap_options": {"ldap_default_authtok": "hunter2"}}, "pbs_ldap_password"),
        (LDAP | {"pbs_ldap_options": {"ldap_tls_reqcert": "never"}}, "set pbs_ldap_ca instead"),
        (LDAP | {"pbs_ldap_ca": "hosts.yml"}, "no certificate in PEM"),
        (LDAP | {"pbs_ldap_ca": "~no-such-user/ca"}, "cannot read"),
        (LDAP | {"pbs_ldap_uri": "ldap://x:99999"}, "ldap://HOST"),
        (LDAP | {"pbs_ldap_bindpw": "hunter2"}, "no such variable"),
        ({"pbs_mounts": {"/var/lib/torsion-redis": "nas:/x"}}, "needs its own"),
        ({"pbs_mail_relay": False}, "drop the line"),
        ({"pbs_module_path": "/apps"}, "set pbs_lmod too"),
        ({"pbs_mail_relay": "smtp:99999"}, "HOST:PORT"),
        ({"pbs_mail_relay": "smtp", "pbs_sendmail": "/bin/other"}, "another program"),
        ({"pbs_apptainer_package": "http://example.org/a.deb"}, "https URL"),
    ],
)
def test_a_mistake_is_named_and_no_password_is(read, variables, advice):
    with pytest.raises(Failure, match=advice) as caught:
        read(**variables)
    assert "hunter2" not in str(caught.value)
