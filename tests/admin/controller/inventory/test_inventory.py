"""Inventories as Ansible itself loads them."""

import textwrap
from pathlib import Path

import pytest

from tests.support.paths import CHECKOUT
from torsion.admin.controller.inventory import loading
from torsion.admin.controller.site.templates import Templates
from torsion.admin.layout import Layout
from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.formats.torque.qmgr_language import parse_declaration
from torsion.model.errors import Failure
from torsion.runtime.settings import load_settings

HOSTS = """\
pbs_servers:
  hosts:
    head: {ansible_host: 192.0.2.1}
pbs_nodes:
  hosts:
    n1: {ansible_host: 192.0.2.2, pbs_np: 8}
    n2: {ansible_host: 192.0.2.3, pbs_np: 4, pbs_properties: [bigmem]}
all:
  vars:
"""


def load(path):
    return loading.load([str(path)]).site


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(variables="", hosts=HOSTS):
        Path("hosts.yml").write_text(hosts + textwrap.indent(variables, "    "))
        return load("hosts.yml")

    return read


def mistakes(read, *arguments, **options):
    with pytest.raises(Failure) as caught:
        read(*arguments, **options)
    return caught.value.__context__.mistakes


def test_the_six_host_example_renders_to_what_qmgr_reads():
    site, templates = load(CHECKOUT / "inventory/six-hosts.yml"), Templates("")
    nodes = parse_nodes_file(templates.render("nodes.j2", site=site).encode(), "nodes")
    assert [node.names for node in nodes] == [(f"node{number}",) for number in range(1, 6)]
    qmgr = templates.render("server.qmgr.j2", site=site)
    assert "set queue students resources_max.cput = 96:00:00\n" in qmgr
    assert "set server managers = alice@head\n" in qmgr


def with_heads(count):
    more = "".join(f"    h{n}: {{ansible_host: 192.0.2.1{n}}}\n" for n in range(2, count + 1))
    return HOSTS.replace("pbs_nodes:", f"{more}pbs_nodes:")


@pytest.mark.parametrize("count", [2, 4, 5])
def test_there_is_one_head_or_three(read, count):
    (mistake,) = mistakes(read, hosts=with_heads(count))
    assert "keep one host there, or three" in mistake


def test_a_manager_is_one_on_each_of_three_heads(read):
    site = read("pbs_managers: [ana, bo@n1]", with_heads(3))
    assert site.settings["managers"] == "ana@head,ana@h2,ana@h3,bo@n1"


def test_three_heads_export_no_homes_and_keep_a_port_for_sentinel(read):
    variables = "pbs_shared_home: true\npbs_web: true\npbs_web_port: 15002"
    homes, port = mistakes(read, variables, with_heads(3))
    assert ("pbs_mounts" in homes, "Sentinel" in port) == (True, True)


def test_the_inventory_of_the_checkout_is_one_machine_on_loopback():
    (host,) = load(CHECKOUT / "inventory/hosts.yml").hosts
    assert (host.address, host.serves, host.computes) == ("127.0.0.1", True, True)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("1:00:00", "01:00:00"),
        ("96:00:00", "96:00:00"),
        ("2:00:00:00", "48:00:00"),
        ("00:00:01", "00:00:01"),
        ("0600", "00:10:00"),
        ("&long 1:00:00:00", "24:00:00"),
    ],
)
def test_a_time_that_yaml_takes_for_a_number_is_read_as_meant(read, typed, meant):
    site = read(f"pbs_queues:\n  q:\n    resources_max: {{walltime: {typed}}}")
    assert site.queues["q"]["resources_max.walltime"] == meant


def test_attributes_may_be_dotted_nested_or_in_any_case(read):
    site = read("pbs_queues: [{name: q, priority: 4, resources_max.MEM: 2G, acl_users: a b}]")
    wanted = {"Priority": "4", "resources_max.mem": "2gb", "acl_users": "a,b"}
    assert site.queues["q"].items() >= wanted.items()


def test_a_shared_home_is_a_shared_folder_and_the_web_is_at_the_heads_full_name(read):
    site = read("pbs_shared_home: yes\npbs_web: true\npbs_domain: lab")
    assert site.host("n1").mom_options == (("shared_dir", "/home"),)
    assert (site.web.enabled, site.web.url) == (True, "https://head.lab:8443")


def test_a_word_that_yaml_takes_for_a_number_stays_as_typed(read):
    site = read(hosts=HOSTS.replace("[bigmem]", "[1_2, 010, 1.10, 0x1f]"))
    assert site.host("n2").properties == ("1_2", "010", "1.10", "0x1f")


def test_a_mistake_is_laid_to_the_definition_that_counts(read):
    Path("host_vars").mkdir()
    Path("host_vars/n1.yml").write_text("---\npbs_np: many\n")
    assert mistakes(read)[0].startswith("host_vars/n1.yml:2: ")


def test_a_key_given_twice_is_a_mistake_and_one_that_overrides_an_anchors_is_not(read):
    (said,) = mistakes(read, "pbs_users:\n  a: {uid: 2001}\n  a: {uid: 2002}")
    assert said.startswith("hosts.yml:12: a is on line 11 too")
    site = read("pbs_queues:\n  a: &a {Priority: 1}\n  b: {<<: *a, Priority: 2}")
    assert site.queues["b"]["Priority"] == "2"


def test_variables_beside_site_yml_which_would_be_ignored_are_a_mistake(folder):
    folder.write("pbs_queues: {long: }\n", "group_vars/all.yml")
    assert "move it to inventory/group_vars" in folder.refused("queue", "add", "short")


def test_np_as_in_a_nodes_file_is_not_ignored(read):
    assert read(hosts=HOSTS.replace("pbs_np: 8", "np: 16")).host("n1").np == 16


def test_text_reaches_the_server_as_it_was_written(read):
    text = """a {{ 1 + 1 }} "b"; it's # c"""
    site = read(f"pbs_server_attributes:\n  comment: !unsafe >-\n    {text}")
    directives = parse_declaration(Templates("").render("server.qmgr.j2", site=site).encode(), "")
    assert [a.value for d in directives for a in d.assignments if a.attribute == "comment"] == [
        text
    ]


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ("pbs_queue: {}", "no such variable (did you mean pbs_queues?)"),
        ("psb_users: {}", "did you mean pbs_users?"),
        ("pbs_users: {a: {uid: 2001}, b: {uid: 2001}}", 'b.uid is "2001": a has that uid too'),
        ("pbs_users: {a: {}}", "give it a uid"),
        ("pbs_users: {a: {uid: 0}}", "from 1000"),
        ("pbs_users: {a: {uid: 2001, shel: /bin/sh}}", "did you mean shell?"),
        ("pbs_users: {a: {uid: 2001, ssh_keys: [ssh-ed25519 AAAAcut]}}", "the whole line"),
        ("pbs_aliases: [login]", "login would mean both head and n1"),
        ("pbs_queues: {q: {Priorty: 1}}", "did you mean Priority?"),
        ("pbs_queues: {q: {walltime: 60}}", "under resources_max"),
        ("pbs_queues: {q: {resources_max: {waltime: 60}}}", "did you mean walltime?"),
        ("pbs_queues: {q: {resources_max: {mem: lots}}}", "such as 4gb"),
        ("pbs_queues: {q: {resources_max.cput: 1, resources_default.cput: 2}}", "more than"),
        ("pbs_queues: {q: {resources_default: {neednodes: a100}}}", "(known: bigmem)"),
        ("pbs_queues: {q: {route_destinations: [r]}}", "has no queue r"),
        ("pbs_queues: {q: {route_destinations: [r@far]}, r: }", "r@far is on another server"),
        ("pbs_default_queue: bach", "did you mean batch?"),
        ("pbs_managers: [alice@hed]", "no host is called hed"),
        ("pbs_mom_config: {tmpdir: scratch}", 'is "scratch": give a path that starts with /'),
        ("pbs_mom_config: {tmpdri: /scratch}", "did you mean tmpdir?"),
        ("pbs_domain: '{{ nowhere }}'", "'nowhere' is undefined"),
        ("pbs_ssh_admins: [ann, no]", "put it in quotes"),
        ("pbs_queues: {off: {}}", "put it in quotes"),
        ("pbs_job_environment: {DEBUG: yes}", "put it in quotes"),
        ("pbs_mpi: [intel]", "choose among openmpi, mpich"),
        ("pbs_web_key: /etc/ssl/head.key", "set pbs_web_certificate too"),
        ("pbs_web_proxy_addresses: [192.0.2.9]", "set pbs_web_proxy_secret too"),
        ("pbs_web_proxy_addresses: [proxy]\npbs_web_proxy_secret: /s", "an address or a network"),
        ("pbs_web_pam_group: shadow", "set pbs_web_pam_service too"),
        ("pbs_web_url: head:8443", "such as https://"),
        ("pbs_accounting_keep_days: ever", "whole number"),
        ("pbs_qsub_config: {MAXREQUESTRATE: fast}", "whole number"),
        ("pbs_secret: hunter2", "pbs_secret: give at least 32"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_the_way_out(read, variables, said):
    first = mistakes(read, variables)[0]
    assert first.startswith("hosts.yml:10: ")
    assert said in first


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("pbs_servers", "pbs_server", "no host is in pbs_servers"),
        ("pbs_nodes", "pbs_node", "did you mean pbs_nodes?"),
        (", pbs_np: 8", "", "set pbs_np"),
        ("pbs_np: 8", "pbs_np: eight", "whole number"),
        ("192.0.2.3", "192.0.2.2", "would mean both n1 and n2"),
        ("192.0.2.1", "127.0.1.1", "set pbs_address"),
        ("pbs_np: 8", "pbs_np: 8, pbs_domain: lab", "set it once"),
    ],
)
def test_a_mistake_among_the_hosts_is_named(read, old, new, said):
    assert said in mistakes(read, hosts=HOSTS.replace(old, new))[0]


def test_one_run_names_every_mistake_once(read):
    assert len(mistakes(read, "pbs_gpus: many\npbs_userz: 1\npbs_queues: {q: {started: 7}}")) == 3


def test_the_web_signs_users_in_only_if_the_inventory_asks(read):
    def rendered(variables):
        site = read(f"pbs_web: true\n{variables}")
        toml, unit = (
            Templates("").render(name, site=site, host=site.server, layout=Layout())
            for name in ("torsion.toml.j2", "torsion_web.service.j2")
        )
        Path("toml").write_text(toml)
        return load_settings(Path("toml")).web, unit

    web, unit = rendered("")
    assert (web.signs_in, "SupplementaryGroups" in unit) == (False, False)
    web, unit = rendered(
        "pbs_web_pam_service: sshd\npbs_web_pam_group: shadow\n"
        "pbs_web_proxy_addresses: 192.0.2.9\npbs_web_proxy_secret: /etc/proxy"
    )
    assert (web.pam_service, web.proxy_addresses) == ("sshd", ("192.0.2.9/32",))
    assert {"SupplementaryGroups=shadow", "LoadCredential=proxy:/etc/proxy"} <= {*unit.split()}
