"""reconfigure and add_node know which changes of the inventory only site.yml applies."""

import json

import pytest

from torsion.admin.controller.inventory.loading import load
from torsion.admin.controller.inventory.variables import VARIABLES
from torsion.admin.controller.site.installed import differences, digests
from torsion.admin.controller.site.keys import Keys

APPLIED_BY_RECONFIGURE = {
    "pbs_accounting_keep_days": 9,
    "pbs_accounts": {"chem": {"users": ["alice"]}},
    "pbs_default_queue": "batch",
    "pbs_gpus": 2,
    "pbs_groups": {"chemistry": {"gid": 3000}},
    "pbs_local_accounts": False,
    "pbs_managers": ["alice"],
    "pbs_node_attributes": {"max_running": 2},
    "pbs_np": 7,
    "pbs_operators": ["alice"],
    "pbs_properties": ["fast"],
    "pbs_qos": {"high": {"priority": 5}},
    "pbs_queues": {"short": {}},
    "pbs_reservations": {"class": {"days": "tue", "nodes": "n1", "users": "alice"}},
    "pbs_resources": {"scratch": {"type": "size", "flag": "nh"}, "seats": {"type": "long"}},
    "pbs_resources_available": {"scratch": "2tb"},
    "pbs_server_attributes": {"query_other_jobs": True},
    "pbs_users": {"alice": {"uid": 2001}},
}
APPLIED_BY_SITE = {
    "pbs_apptainer": False,
    "pbs_apptainer_package": "apptainer-suid",
    "pbs_firewall": True,
    "pbs_ldap_base": "dc=other",
    "pbs_ldap_bind_dn": "cn=other",
    "pbs_ldap_ca": "ca.crt",
    "pbs_ldap_domain": "example.org",
    "pbs_ldap_options": {"ldap_schema": "ad"},
    "pbs_ldap_tls": False,
    "pbs_ldap_uri": "ldap://other",
    "pbs_lmod": False,
    "pbs_mail_relay": "other:587",
    "pbs_mail_relay_ca": "ca.crt",
    "pbs_mail_relay_tls": False,
    "pbs_mail_relay_user": "other",
    "pbs_module_path": ["/apps/modules"],
    "pbs_mounts": {"/apps": "nas:/apps"},
    "pbs_chrony": False,
    "pbs_job_environment": {"TZ": "UTC"},
    "pbs_log_keep_days": 0,
    "pbs_mom_config": {"tmpdir": "/scratch"},
    "pbs_mom_scripts": {"prologue": "prologue"},
    "pbs_mpi": ["mpich"],
    "pbs_packages": ["gcc"],
    "pbs_qsub_config": {"SUBMITFILTER": "/bin/cat"},
    "pbs_redis_port": 16000,
    "pbs_sendmail": "/bin/mail",
    "pbs_server_name": "cluster",
    "pbs_shared_dirs": ["/data"],
    "pbs_shared_home": True,
    "pbs_slurm_commands": False,
    "pbs_ssh_admins": ["alice"],
    "pbs_ssh_needs_job": True,
    "pbs_time_servers": ["192.0.2.9"],
    "pbs_undelivered_keep_days": 3,
    "pbs_web": False,
    "pbs_web_certificate": "/other.crt",
    "pbs_web_key": "/other.key",
    "pbs_web_pam_group": "shadow",
    "pbs_web_pam_service": "sshd",
    "pbs_web_port": 9443,
    "pbs_web_proxy_addresses": ["192.0.2.6"],
    "pbs_web_proxy_secret": "/other.secret",
    "pbs_web_url": "https://jobs.example.com",
}
# reconfigure applies names and addresses, but for a head's. A password gets no digest. The rest
# only steer a run.
OTHERS = (
    "address",
    "aliases",
    "domain",
    "hide_local_home",
    "ldap_password",
    "mail_relay_password",
    "replace_secret",
    "secret",
    "test_jobs",
    "test_user",
)
BASE = {"pbs_np": 1, "pbs_chrony": True, "pbs_web": True}
BASE |= {"pbs_web_certificate": "/web.crt", "pbs_web_key": "/web.key"}
BASE |= {"pbs_web_proxy_addresses": ["192.0.2.5"], "pbs_web_proxy_secret": "/proxy.secret"}
BASE |= {"pbs_web_pam_service": "login", "pbs_apptainer": True, "pbs_lmod": True}
BASE |= {"pbs_ldap_uri": "ldap://ldap", "pbs_ldap_base": "dc=example"}
BASE |= {"pbs_resources": {"scratch": {"type": "size", "flag": "nh"}}}
RELAY = {"pbs_mail_relay": "smtp"}
NEEDED = {
    "pbs_ldap_bind_dn": {"pbs_ldap_password": "word"},
    "pbs_mail_relay_ca": RELAY,
    "pbs_mail_relay_tls": RELAY,
    "pbs_mail_relay_user": RELAY | {"pbs_mail_relay_password": "word"},
}


@pytest.fixture
def record(tmp_path):
    (tmp_path / "prologue").write_text("#!/bin/sh\n")
    (tmp_path / "ca.crt").write_text(Keys("secret").tls_authority())

    def record(nodes=("n1",), clients=(), head="192.0.2.1", **variables):
        groups = {"pbs_servers": ["head"], "pbs_nodes": nodes, "pbs_clients": clients}
        inventory = {name: {"hosts": dict.fromkeys(hosts)} for name, hosts in groups.items()}
        addresses = {"head": {"ansible_host": head}, "n1": {"ansible_host": "192.0.2.2"}}
        inventory["all"] = {"hosts": addresses, "vars": BASE | variables}
        (tmp_path / "hosts.yml").write_text(json.dumps(inventory))
        return digests(load([str(tmp_path / "hosts.yml")]).site, tmp_path / "templates")

    return record


def test_it_is_settled_for_every_variable_which_playbook_applies_it():
    others = (f"pbs_{name}" for name in OTHERS)
    assert sorted((*APPLIED_BY_RECONFIGURE, *APPLIED_BY_SITE, *others)) == sorted(VARIABLES)


@pytest.mark.parametrize(("name", "value"), APPLIED_BY_SITE.items())
def test_a_variable_that_is_set_or_taken_back_is_named(record, name, value):
    before, after = record(), record(**NEEDED.get(name, {}) | {name: value})
    assert "n1" in differences(before, after)[name]
    assert differences(after, before) == differences(before, after)


@pytest.mark.parametrize(("name", "value"), APPLIED_BY_RECONFIGURE.items())
def test_what_reconfigure_applies_is_not_named(record, name, value):
    assert not differences(record(), record(**{name: value}))


def test_a_hosts_new_role_a_heads_new_address_and_a_sites_template_are_named(record, tmp_path):
    before = record()
    assert differences(before, record(nodes=("head", "n1")))["pbs_nodes"] == ["head"]
    assert differences(before, record(clients=("n1",))) == {"pbs_clients": ["n1"]}
    assert differences(before, record(head="192.0.2.7")) == {"pbs_servers": ["head", "n1"]}
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/hosts.j2").write_text("ours")
    assert differences(before, record()) == {"templates/": ["head", "n1"]}
