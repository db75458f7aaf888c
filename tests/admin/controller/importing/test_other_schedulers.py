"""`torsion import` of OpenPBS, Maui and Slurm."""

import pytest

from tests.support import openpbs
from tests.support.server import Server
from torsion.admin.controller.site.templates import Templates

INVENTORY = """\
pbs_servers:
  hosts:
    head: {ansible_host: 192.0.2.1}
pbs_nodes:
  hosts:
    node0[1:4]:
  vars:
    pbs_np: 8  # all alike
all:
  vars:
    pbs_queues: {batch: {}, owners: {}, debug: {}}
"""
MAUI = """\
# As the head had it.
SERVERHOST            head
ADMIN1                root
RMCFG[base]           TYPE=PBS
QUEUETIMEWEIGHT       2
XFACTORWEIGHT         30
CREDWEIGHT            10
CLASSWEIGHT           5
FSWEIGHT              3
FSUSERWEIGHT          100
FSPOLICY              DEDICATEDPS
FSINTERVAL            24:00:00
FSDEPTH               14
FSDECAY               0.5
BACKFILLPOLICY        FIRSTFIT
RESERVATIONDEPTH      3
PREEMPTPOLICY         SUSPEND
USERCFG[DEFAULT]      MAXJOB=4,8 MAXIJOB=20
USERCFG[ana]          FSTARGET=25.0+ MAXPROC=16 \\
                      PRIORITY=100
GROUPCFG[lab]         MAXMEM=2048 QLIST=hi:low
QOSCFG[hi]            PRIORITY=100 MAXJOBPERUSER=1
QOSCFG[low]           PRIORITY=-10 QFLAGS=PREEMPTEE
CLASSCFG[batch]       QDEF=low MAXJOB=30
CLASSCFG[owners]      FLAGS=PREEMPTOR PRIORITY=7 HOSTLIST=node0[12]
CLASSCFG[gone]        MAXJOB=1
SRCFG[course]         DAYS=Tue,Thu STARTTIME=14:00:00 ENDTIME=16:30:00
SRCFG[course]         HOSTLIST=node0[3-4] TASKCOUNT=4 RESOURCES=PROCS:4 GROUPLIST=class-
SRCFG[week] PERIOD=WEEK STARTTIME=1:08:00:00 ENDTIME=2:08:00:00 TASKCOUNT=1 CLASSLIST=debug
SRTASKCOUNT[short]    1
SRMAXTIME[short]      0:30:00
"""
SLURM = """\
ClusterName=wood
SlurmctldHost=oak(192.0.2.1)
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
Licenses=matlab:4
Include /etc/slurm/nodes.conf
PartitionName=DEFAULT MaxTime=2-00:00:00 State=UP
PartitionName=all Nodes=ALL Default=YES DefaultTime=30 DefMemPerCPU=1000
PartitionName=gpu Nodes=accel PriorityTier=5 AllowGroups=ml AllowAccounts=vision  # lent out
"""
SLURM_NODES = """\
NodeName=DEFAULT Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=64000
NodeName=c[01-02] NodeAddr=192.0.2.[11-12] Feature=ib,avx2 Weight=3
NodeName=g1 CPUs=8 Gres=gpu:a100:4(S:0-1),mps:400 Features="cuda" State=DRAIN
NodeSet=accel Feature=cuda
"""


def serving(folder):
    """A server that has the inventory's configuration, which shows that one accepts it."""
    texts = (
        Templates("").render(name, site=folder.site()) for name in ("nodes.j2", "server.qmgr.j2")
    )
    return Server(*texts)


def test_an_openpbs_site_keeps_its_resources_limits_and_ties(folder):
    folder.write(openpbs.SERVER, "dump")
    folder.write(openpbs.NODES, "nodes")
    said = folder.do("import", "--qmgr", "dump", "--nodes", "nodes", "--server", "oak")
    assert "server flatuid = True" in said
    state = serving(folder).state
    first, second = state.nodes.values()
    assert (first.np, first.aliases, first.stock["scratch"]) == (
        16,
        ("pine1.wood.example",),
        2 << 40,
    )
    assert (first.values("Qlist"), first.values("fast")) == (("work", "debug"), ("True",))
    assert (second.gpus, second.rules) == (2, {"queue": "gpu"})
    assert state.queues["workq"].text("max_queued") == "[u:PBS_GENERIC=500],[u:ana=1000]"


@pytest.mark.parametrize(
    "setting",
    [
        'server max_run_soft = "[u:PBS_GENERIC=4]"',
        'queue workq max_run_res_soft.ncpus = "[g:lab=64]"',
        "queue workq max_user_res_soft.mem = 8gb",
    ],
)
def test_a_soft_limit_is_refused_with_its_line_and_the_way_out(folder, setting):
    folder.write(f"{openpbs.SERVER}set {setting}\n", "dump")
    folder.write(openpbs.NODES, "nodes")
    said = folder.refused("import", "--qmgr", "dump", "--nodes", "nodes", "--server", "oak")
    assert f"dump:{len(openpbs.SERVER.splitlines()) + 1}" in said
    assert "_soft is not supported; leave it out, or set max_" in said


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ("pbs_resources_available: {scrach: 1gb}", "did you mean scratch"),
        ("pbs_resources_available: {scratch: lots}", "write a size"),
        ("pbs_resources_available: {ncpus: 4}", "give this as pbs_np"),
        ("pbs_resources_available: {gpu_type: [a100, on]}", "quote"),
        ("pbs_node_attributes: {queue: own}", "did you mean owners"),
    ],
)
def test_a_mistake_in_a_nodes_resources_is_named_with_its_line(folder, variables, words):
    folder.write(INVENTORY + "    pbs_resources: {scratch: {type: size, flag: nh}}\n")
    folder.write(variables, "inventory/host_vars/node01.yml")
    said = folder.refused("queue", "add", "more")
    assert ("node01.yml:1" in said, words in said) == (True, True), said


def test_mauis_policy_is_added_to_an_inventory_and_the_rest_is_listed(folder):
    folder.write(INVENTORY)
    folder.write(MAUI, "maui.cfg")
    said = folder.do("import", "--maui", "maui.cfg")
    assert "# all alike" in folder.read()
    state = serving(folder).state
    assert (
        state.settings.values.items()
        >= {
            "priority_age_weight": "120",
            "priority_expansion_weight": "30",
            "priority_queue_weight": "50",
            "fairshare_user_weight": "300",
            "fairshare_group_weight": "0",
            "fairshare_user_target.ana": "25",
            "fairshare_half_life": "24:00:00",
            "backfill_depth": "3",
            "max_run": "[u:PBS_GENERIC=8]",
            "max_run_res.ncpus": "[u:ana=16]",
            "max_run_res.mem": "[g:lab=2048mb]",
        }.items()
    )
    assert state.settings.named("qos")["hi"] == {
        "priority": "100",
        "max_run": "[u:PBS_GENERIC=1]",
        "groups": "lab",
    }
    batch, owners = state.queues["batch"], state.queues["owners"]
    assert (batch.text("max_run"), batch.text("preempt_mode")) == ("[o:PBS_ALL=30]", "suspend")
    assert (owners.text("preempts"), owners.number("Priority")) == ("batch", 7)
    assert [n.name for n in state.nodes.values() if n.has(owners.node_labels)] == [
        "node01",
        "node02",
    ]
    course, week = state.reservations.values()
    assert (course.nodes, course.slots, course.groups) == (("node03", "node04"), 8, ("class",))
    assert (course.recurrence.days, course.recurrence.seconds) == ((1, 3), 9000)
    assert (week.nodes, week.recurrence.days, week.queues) == (("node01",), (0,), ("debug",))
    left = said.partition("not carried over:\n")[2].partition("\n\n")[0]
    assert [int(line.split(":")[1]) for line in left.splitlines()] == [2, 3, 4, 18, 19, 26, 30, 31]
    assert "has this policy already" in folder.do("import", "--maui", "maui.cfg")


def test_maui_goes_with_the_import_of_its_server(folder):
    folder.write("create queue batch\nset queue batch queue_type = Execution\n", "dump")
    folder.write("node0[1-4] np=8\n", "nodes")
    folder.write(MAUI, "maui.cfg")
    files = ("--qmgr", "dump", "--nodes", "nodes", "--maui", "maui.cfg")
    assert "there is no queue debug" in folder.do("import", *files, "--server", "head")
    assert list(serving(folder).state.reservations) == ["course"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("QUEUETIMEWEIGHT 9", "it is 2 at maui.cfg:5"),
        ("USERCFG[ben] MAXJOB=many", "whole number"),
        ("USERCFG[ben] MAXJOB 4", "is not ATTRIBUTE=VALUE"),
    ],
)
def test_a_doubtful_line_of_mauis_changes_nothing(folder, line, words):
    folder.write(INVENTORY)
    folder.write(MAUI + line, "maui.cfg")
    said = folder.refused("import", "--maui", "maui.cfg")
    assert ("maui.cfg:32" in said, words in said) == (True, True), said


def test_slurms_nodes_partitions_and_gpus_become_an_inventory(folder):
    folder.write(SLURM, "slurm.conf")
    assert "copy that file to nodes.conf" in folder.refused("import", "--slurm", "slurm.conf")
    folder.write(SLURM_NODES, "nodes.conf")
    said = folder.do("import", "--slurm", "slurm.conf")
    for words in ("ClusterName=wood", "Weight=3", "mps:400 is no GPU", "vision: the queue is OPEN"):
        assert words in said
    assert [(host.name, host.address) for host in folder.site().hosts][:2] == [
        ("oak", "192.0.2.1"),
        ("c01", "192.0.2.11"),
    ]
    server = serving(folder)
    nodes, queues = server.state.nodes, server.state.queues
    assert (nodes["c02"].np, nodes["c02"].memory >> 20, nodes["c02"].has("ib")) == (16, 64000, True)
    assert (nodes["g1"].np, nodes["g1"].gpus, nodes["g1"].values("gpu_type")) == (8, 4, ("a100",))
    assert [name for name, node in nodes.items() if node.has(queues["gpu"].node_labels)] == ["g1"]
    assert (queues["gpu"].text("preempts"), queues["gpu"].text("acl_groups")) == ("all", "ml")
    request = server.state.jobs[server.submit("software=matlab:4")].request
    assert (request.walltime, request.memory >> 20) == (1800, 1000)


def test_a_line_of_slurms_may_be_continued_within_a_value(folder):
    nodes = "SlurmctldHost=oak(192.0.2.1)\nNodeName=c[1-3] NodeAddr=192.0.2.1[1-3] \\\n  CPUs=2\n"
    folder.write(nodes + "PartitionName=two Default=YES Nodes=\\\nc1,\\\nc2\n", "slurm.conf")
    folder.do("import", "--slurm", "slurm.conf")
    found = serving(folder).state.nodes.values()
    assert [(node.name, node.np) for node in found if node.has("for_two")] == [("c1", 2), ("c2", 2)]
