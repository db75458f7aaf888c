"""A directory's names and Torque's refused attributes in the inventory, import and the doctor."""

import pytest
from msgspec.structs import replace

from tests.admin.controller.importing.test_import import DUMP, IMPORT, NODES
from tests.admin.host.doctor.test_run_checks import UP, complaints, head, users_acl
from torsion.model.errors import Failure

CAROL, EVERYONE = "carol@ad.example.com", "domain users@ad.example.com"
INVENTORY = """\
pbs_servers: {hosts: {head: }}
pbs_nodes: {hosts: {n1: {pbs_np: 1}}}
all:
  vars:
"""


def write_variables(folder, *lines):
    folder.write(INVENTORY + "".join(f"    {line}\n" for line in lines))


def test_the_inventory_takes_a_directorys_names_wherever_it_takes_one(folder, cluster):
    write_variables(
        folder,
        f"pbs_managers: [{CAROL}, 'AD\\erin', dave@ad.example.com@n1, ann@head.lab.example]",
        f"pbs_users: {{{CAROL}: {{uid: 1234501104, groups: [{EVERYONE}]}}}}",
        f"pbs_ssh_admins: [{CAROL}]",
        f"pbs_queues: {{q: {{acl_groups: [{EVERYONE}, -domain guests], acl_users: a b}}}}",
        f"pbs_server_attributes: {{fairshare_group_target: {{{EVERYONE.title()}: 20}}}}",
    )
    assert [(user.name, user.groups) for user in folder.site().users] == [(CAROL, (EVERYONE,))]
    folder.apply_to(cluster)
    printed = cluster.run("qmgr", "-c", "p s").stdout
    assert {
        f"set server managers = {CAROL}@head",
        'set server managers += "AD\\erin@head"',
        "set server managers += dave@ad.example.com@n1",
        "set server managers += ann@head.lab.example",
        f'set queue q acl_groups = "{EVERYONE}"',
        'set queue q acl_groups += "-domain guests"',
        "set queue q acl_users += b",
        "set server fairshare_group_target.domain_users@ad.example.com = 20",
    } <= set(printed.splitlines())
    assert folder.apply_to(cluster) == ""


def test_capture_writes_a_directorys_names_so_that_they_mean_the_same(folder, cluster, monkeypatch):
    write_variables(folder, f"pbs_operators: [{CAROL}]")
    monkeypatch.setenv("TORSION_SOCKET", cluster.env["TORSION_SOCKET"])
    folder.apply_to(cluster)
    cluster.qmgr(
        "set server operators += dave@ad.example.com\n"
        f'set queue batch acl_groups = "{EVERYONE},-AD\\domain guests"\n'
        f'set server fairshare_group_target."{EVERYONE}" = 7\n'
    )
    folder.do("capture")
    site = folder.site()
    assert site.settings["operators"] == f"{CAROL}@head,dave@ad.example.com@*"
    assert site.settings["fairshare_group_target.domain_users@ad.example.com"] == "7"
    assert site.queues["batch"]["acl_groups"] == f"{EVERYONE},-AD\\domain guests"
    folder.apply_to(cluster)  # so that the next inventory takes back what was captured


def test_setres_takes_a_group_with_a_blank_for_one_group(cluster):
    cluster.run("setres", "-n", "class", "-g", f"{EVERYONE}:staff", "ALL")
    shown = cluster.run("showres").stdout
    cluster.run("releaseres", "class")
    assert EVERYONE in shown


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("pbs_queues: {q: {acl_groups: domain users}}", "['domain users'] for one name"),
        ("pbs_queues: {q: {acl_users: ['!ann', +]}}", "each item must be"),
        ("pbs_queues: {q: {req_information_max: {memory: 4gb}}}", "set resources_max"),
        ("pbs_server_attributes: {authorized_users: [ann]}", "list them in acl_users"),
        ("pbs_server_attributes: {allow_proxy_user: yes}", "other than False is not supported"),
    ],
)
def test_the_inventory_refuses_what_would_be_misread_or_dropped(folder, line, said):
    write_variables(folder, line)
    with pytest.raises(Failure, match=r"hosts\.yml:5") as failure:
        folder.site()
    assert said in str(failure.value)


def test_import_keeps_a_directorys_names(folder):
    more = f's s operators = {CAROL},{CAROL}@reef.local\ns q no acl_groups = "{EVERYONE}"\n'
    folder.write(DUMP + more + "s s fairshare_user_target.AD\\erin = 5\n", "dump")
    folder.write(NODES, "nodes")
    folder.do(*IMPORT)
    site = folder.site()
    assert site.settings["operators"] == f"{CAROL}@*,{CAROL}@reef.local"
    assert site.settings["fairshare_user_target.ad\\erin"] == "5"
    assert site.queues["no"]["acl_groups"] == EVERYONE


@pytest.mark.parametrize(
    ("dump", "nodes", "said"),
    [("s s np_default = 8", "", "dump:39: "), ("", "fat np=4 acl=ann", "nodes:4: ")],
)
def test_import_refuses_a_setting_that_would_be_dropped(folder, dump, nodes, said):
    folder.write(DUMP + dump, "dump")
    folder.write(NODES + nodes, "nodes")
    message = folder.refused(*IMPORT)
    assert said in message
    assert "is not supported" in message


def test_the_doctor_takes_a_domain_for_no_host():
    settings = users_acl(CAROL) | {"managers": f"{CAROL}@head"}
    assert complaints(head(settings, {"batch": users_acl(f"{CAROL}@login")})) == []


@pytest.mark.parametrize(
    ("facts", "fix"),
    [
        (head({"authorized_users": "ann"}), "unset server authorized_users"),
        (head(queues={"b": {"req_information_max.memory": "1gb"}}), "unset queue b req_inf"),
        (head(node=replace(UP, kept={"acl": "ann"})), "unset node n1 acl"),
        (head({"acl_users": "!ann,+"}), "set server acl_users -= "),
    ],
)
def test_the_doctor_names_a_stored_value_that_could_not_be_set(facts, fix):
    assert any(line.startswith("fault acls") and fix in line for line in complaints(facts))
