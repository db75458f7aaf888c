import pytest
from msgspec.structs import replace

from torsion.admin.host.doctor.facts import ClusterFacts, DaemonProcess, Disk, Facts, InventoryHosts
from torsion.admin.host.doctor.findings import CheckStatus
from torsion.admin.host.doctor.run_checks import run_checks
from torsion.bus.probe import Probe, Stage
from torsion.model.cluster.node import Hardware, Node
from torsion.model.cluster.reservation import Reservation
from torsion.model.cluster.settings import Queue, ServerSettings
from torsion.model.reasons import because
from torsion.protocol.client.replies import Description, NodeRow

GB, DAY, NOW = 1 << 30, 86400, 1_800_000_000
UP = Node("n1", np=8, down=False, hardware=Hardware(cores=4))
INVENTORY = InventoryHosts({"head": "192.0.2.1", "n1": "192.0.2.2"}, ("head",), ("n1",))
CUT_OFF = {"description": None, "nodes": None}


def head(server=None, queues=None, node=UP, offset=0.0, reserved=(), **changes):
    settings = {"scheduling": "True", "default_queue": "batch", "host_aliases": "head:head.lab"}
    usual = {"queue_type": "Execution", "enabled": "True", "started": "True"}
    every = [Queue(usual | v, name) for name, v in ({"batch": {}} | (queues or {})).items()]
    settings = ServerSettings(settings | (server or {}))
    facts = Facts(
        "head",
        "1",
        server_hosts=("head",),
        hostname="gateway.campus.example",
        now=NOW,
        redis_at="192.0.2.1:15001",
        ca_file="/ca.pem",
        redis=Probe(Stage.ADMITTED, "", NOW + 999 * DAY),
        description=Description(
            "head", "head", "1", NOW, settings, every, {}, reserved, True, "manager"
        ),
        nodes=(NodeRow(node, (), clock_offset=offset),),
        credentials=("head", "login", "n1"),
        addresses={"n1": ("192.0.2.2",)},
        disks=(Disk("/spool", 5 * GB, 900 * GB, 10**6),),
    )
    return replace(facts, **changes)


def node(**changes):
    return head(host="n1", credentials=None, addresses={}, **changes)


def complaints(*hosts, **cluster):
    return [
        f"{each.status} {check} {','.join(each.hosts)}: {each.text} | {each.fix}"
        for check, findings in run_checks(ClusterFacts(hosts, **cluster)).items()
        for each in findings
        if each.status in (CheckStatus.FAULT, CheckStatus.WARNING)
    ]


def hosts_acl(entries):
    return {"acl_host_enable": "True", "acl_hosts": entries}


def users_acl(entries):
    return {"acl_user_enable": "True", "acl_users": entries}


def route(to):
    return {"queue_type": "Route", "route_destinations": to}


HEALTHY = [
    head(),
    head(hosts_acl("LOGIN")),
    head({"acl_hosts": "gone", "managers": "ann@head.lab,bo,cy@*"}),
    head(queues={"batch": hosts_acl("head.lab,log*")}),
    head(queues={"batch": users_acl("-ann,+")}),
    head(queues={"batch": users_acl("ann@elsewhere")}, credentials=None),
    head(queues={"batch": users_acl("ann") | {"acl_group_enable": "True", "acl_logic_or": "True"}}),
    head(queues={"batch": route("a"), "a": route("batch,b@head"), "b": {}}),
    head(queues={"old": {"enabled": "False", "started": "False"} | users_acl("")}),
    head(reserved=[Reservation("later", ("n1",), NOW + 1)]),
    head(reserved=[Reservation("class", ("n1",), NOW, groups=("students",))]),
    head(disks=(Disk("/small", GB // 2, 2 * GB),), offset=-4),
]


@pytest.mark.parametrize("facts", HEALTHY)
def test_what_works_draws_no_complaint(facts):
    assert complaints(facts) == []


AILING = [
    (head(misconfigured="cannot read /x; run site.yml", **CUT_OFF), "fault trqauthd", "site.yml"),
    (
        head(redis=Probe(Stage.LOGIN, "rejects the credential"), **CUT_OFF),
        "fault redis",
        "Redis at 192.0.2.1:15001 rejects this host's credential | run `ansible-playbook site.yml`",
    ),
    (head(libtorque_error="it is not listening"), "warning trqauthd", "restart trqauthd.socket"),
    (head(redis_error="Redis failed", **CUT_OFF), "fault redis", "restart trqauthd"),
    (head(server_error="does not answer", **CUT_OFF), "fault server", "restart pbs_server"),
    (
        head(processes=(DaemonProcess("pbs_sched", "head", 7, True),)),
        "fault scheduler",
        "kill -CONT 7",
    ),
    (head(version="2"), "warning server", "site.yml"),
    (head({"scheduling": "False"}), "fault scheduler", "set server scheduling = True"),
    (head(nodes=()), "fault nodes", "no nodes"),
    (head(node=Node("n1")), "fault nodes n1", "never reported"),
    (head(node=replace(UP, fault=because("not_mounted", path="/home"))), "fault nodes", "/home"),
    (head(node=replace(UP, gpus=2)), "warning nodes n1", "finds 0"),
    (head(reserved=[Reservation("m", ("n1",), NOW)]), "fault nodes n1", "`releaseres m`"),
    (
        head(reserved=[Reservation("m", ("n1",), 0, NOW + 60)]),
        "warning nodes n1",
        "another 00:01:00",
    ),
    (head({"max_user_run": "0"}), "fault queues", "unset server max_user_run"),
    (head(queues={"batch": {"max_running": "0"}}), "fault queues", "unset queue batch max_running"),
    (head(queues={"b": {"max_queuable": "0"}}), "warning queues", "unset queue b max_queuable"),
    (head(queues={"b": route("batch@other")}), "fault queues", "no route from queue b"),
    (head(queues={"b": route("batch@other,batch")}), "warning queues", "-= batch@other'"),
    (head(offset=20), "warning clocks n1", "00:00:20 ahead of"),
    (head(offset=-3600), "fault clocks n1", "01:00:00 behind"),
    (head(addresses={"n1": ()}), "fault names head", "cannot resolve n1"),
    (head(addresses={"n1": ("127.0.1.1",)}), "fault names head", "n1 resolves to 127.0.1.1"),
    (
        head({"host_aliases": "head:n1"}),
        "fault names",
        "n1 is given to the hosts head and n1 | keep one, as with "
        "`qmgr -c 'set server host_aliases -= head:n1'`",
    ),
    (head({"managers": "ann@gateway.campus.example"}), "warning names", "+= head:gateway.campus"),
    (head({"admin_hosts": "lgoin"}), "warning names", "lgoin, which is no host's name"),
    (
        head(redis=Probe(Stage.CERTIFICATE, "expired"), **CUT_OFF),
        "fault certificates",
        "the certificate at 192.0.2.1:15001 fails against /ca.pem: expired",
    ),
    (head(redis=Probe(Stage.ADMITTED, "", NOW + DAY)), "warning certificates", "2027-01-16"),
    (head(stale_ssh_certificate="/c.pub"), "fault certificates", "/c.pub"),
    (head(disks=(Disk("/spool", 0, GB),)), "fault disk head", "/spool is full"),
    (head(disks=(Disk("/spool", GB, GB, 0),)), "fault disk head", "0 inodes"),
    (head(disks=(Disk("/spool", GB // 2, 99 * GB),)), "warning disk head", "512mb free"),
    (head({"default_queue": ""}), "warning queues", "default_queue = batch"),
    (head({"default_queue": "gone"}), "fault queues", "gone does not exist"),
    (head(queues={"batch": {"enabled": "False"}}), "fault queues", "qenable batch"),
    (head(queues={"batch": {"started": "False"}}), "fault queues", "qstart batch"),
    (head(queues={"b": {"started": "False"}}), "warning queues", "qstart b"),
    (head(queues={"batch": route("batch")}), "fault queues", "no route from queue batch"),
    (head(queues={"b": route("gone,batch")}), "warning queues", "route_destinations -= gone"),
    (head(queues={"batch": route("b"), "b": {"enabled": "False"}}), "fault queues", "every route"),
    (head(queues={"b": {"resources_default.neednodes": "gpu"}}), "fault queues", "with gpu"),
    (head(hosts_acl("head")), "fault acls login", "set server acl_hosts += login"),
    (head(hosts_acl("-login,+")), "fault acls login", 'acl_hosts = "login,-login,+"'),
    (head(queues={"batch": hosts_acl("")}), "fault acls login", "batch acl_hosts += login"),
    (head(queues={"b": hosts_acl("head")}), "warning acls login", "queue b's acl_hosts (head)"),
    (head(queues={"batch": route("b"), "b": hosts_acl("head")}), "fault acls login", "queue b's"),
    (head(users_acl("")), "fault acls", "acl_users (empty) shuts out every user"),
    (head(queues={"b": users_acl("-ann")}), "fault acls", "queue b acl_user_enable = False"),
    (
        head(queues={"b": users_acl("ann") | {"acl_group_enable": "True"}}),
        "fault acls",
        "acl_groups (empty) shuts out every user",
    ),
    (head({"managers": "ann@login"}), "warning acls", "admin_hosts += login"),
]


@pytest.mark.parametrize(("facts", "start", "words"), AILING, ids=[each[2] for each in AILING])
def test_each_ailment_gets_one_line_with_its_fix(facts, start, words):
    (line,) = complaints(facts)
    assert line.startswith(start)
    assert words in line
    assert not line.endswith("| ")


def test_an_acl_with_the_head_nodes_undeclared_name_is_mended_by_an_alias():
    lines = complaints(head(queues={"batch": hosts_acl("gateway.campus.example,login")}))
    assert [line.partition(":")[0] for line in lines] == ["warning names ", "fault acls head"]
    assert all("host_aliases += head:gateway.campus.example" in line for line in lines)


def test_redis_down_is_one_fault_however_many_hosts_miss_it():
    down = {"redis": Probe(Stage.REFUSED), **CUT_OFF}
    (line,) = complaints(head(**down), node(**down), inventory=INVENTORY)
    assert line.startswith("fault redis head")


def test_a_node_behind_a_firewall_is_blamed_for_that_and_not_for_its_silence():
    cut_off = node(redis=Probe(Stage.NETWORK, "No route to host"), **CUT_OFF)
    first, second = complaints(head(node=Node("n1")), cut_off, inventory=INVENTORY)
    assert first.startswith("fault redis n1")
    assert "though other hosts can" in first
    assert second.startswith("warning nodes n1")


def test_a_dead_head_node_is_the_only_fault():
    lost = node(redis=Probe(Stage.NETWORK, "No route to host"), **CUT_OFF)
    lines = complaints(lost, inventory=INVENTORY, unreachable={"head": ("no route", "power it")})
    assert lines == ["fault ssh head: no route | power it"]


def test_with_no_host_reached_every_other_check_is_skipped():
    checks = run_checks(
        ClusterFacts((), INVENTORY, unreachable=dict.fromkeys(("head", "n1"), ("down", "fix")))
    )
    assert [each.hosts for each in checks.pop("ssh")] == [("head", "n1")]
    assert {each.text for lines in checks.values() for each in lines} == {
        "not checked, for the fault in ssh"
    }


def test_a_node_that_an_operator_took_out_and_switched_off_is_no_fault():
    rows = (
        NodeRow(Node("n1", offline=True, note="new fan"), ()),
        NodeRow(Node("n2", down=False), ()),
    )
    lines = complaints(
        head(nodes=rows), inventory=INVENTORY, unreachable={"n1": ("no route", "power it")}
    )
    assert [line.partition(":")[0] for line in lines] == ["warning ssh n1", "warning nodes n1"]
    assert "new fan" in lines[1]


def test_the_inventory_is_compared_with_what_the_hosts_have():
    lines = complaints(head(nodes=(), addresses={"n1": ("192.0.2.9",)}), inventory=INVENTORY)
    assert "fault nodes n1: in the inventory, but unknown to the server" in lines[0]
    assert "resolves to 192.0.2.9, and the inventory says 192.0.2.2" in lines[1]
