from datetime import UTC

from tests.support.rows import NOON
from torsion.formats.torque.listings import nodes, qmgr, queues
from torsion.formats.torque.listings.traces import trace_line
from torsion.model.cluster.node import Hardware, Node
from torsion.model.cluster.settings import Queue, ServerSettings
from torsion.model.job.job import JobState
from torsion.model.reasons import because
from torsion.protocol.client.replies import ClusterCounts, Description, NodeJob, NodeRow, TraceLine
from torsion.protocol.client.requests import QmgrObject

BATCH = Queue(
    {
        "started": "True",
        "enabled": "True",
        "resources_max.walltime": "24:00:00",
        "queue_type": "Execution",
    },
    name="batch",
    modified_at=NOON,
)
LONG = Queue({"max_running": "120", "resources_max.walltime": "168:00:00"}, name="long")
CENSUS = ClusterCounts(
    {JobState.RUNNING: 1, JobState.QUEUED: 1, JobState.HELD: 1}, {"nodect": 1, "mem": 1024}
)
SERVER = Description(
    server="hub",
    host="hub",
    version="1.0",
    now=NOON,
    settings=ServerSettings({"scheduling": "True"}),
    queues=[BATCH, LONG],
    counts_by_queue={"batch": CENSUS, "": CENSUS},
    reservations=[],
    scheduler_running=True,
    role="user",
)
BUSY = NodeRow(
    Node("c01", np=8, gpus=2, properties=("fast", "ib"), hardware=Hardware(8, 32 << 30, 2)),
    ("free",),
    jobs=(NodeJob("43.hub", (4,), gpus=(0,)), NodeJob("41.hub", (0, 1, 2, 3), memory=8 << 30)),
    status={"opsys": "linux", "ncpus": "8"},
)


def test_queue_limits_have_torques_columns_and_no_figure_is_cut():
    assert queues.limits_table(SERVER, SERVER.queues).splitlines()[5:] == [
        "batch              --      --    24:00:00   --    1   2 --   E R",
        "long               --      --   168:00:00   --    0   0 120  D S",
        "                                               ----- -----",
        "                                                   1     2",
    ]


def test_job_counts_have_torques_columns():
    assert queues.counts_table(SERVER, [BATCH]).splitlines() == [
        "Queue              Max    Tot   Ena   Str   Que   Run   Hld   Wat   Trn   Ext T   Cpt",
        "----------------   ---   ----    --    --   ---   ---   ---   ---   ---   --- -   ---",
        "batch                0      3   yes   yes     1     1     1     0     0     0 E     0",
    ]
    assert queues.server_table(SERVER).splitlines()[2] == (
        "hub                  0     3     1     1     1     0     0     0     0 Active    "
    )


def test_a_listed_queue_has_reported_attributes_among_those_set():
    assert qmgr.listing(QmgrObject.QUEUE, "batch", queues.queue_attributes(SERVER, BATCH)) == (
        "Queue batch\n"
        "\tqueue_type = Execution\n"
        "\ttotal_jobs = 3\n"
        "\tstate_count = Transit:0 Queued:1 Held:1 Waiting:0 Running:1 Exiting:0 Complete:0 \n"
        "\tresources_max.walltime = 24:00:00\n"
        f"\tmtime = {int(NOON)}\n"
        "\tresources_assigned.nodect = 1\n"
        "\tresources_assigned.mem = 1024b\n"
        "\tenabled = True\n"
        "\tstarted = True\n\n"
    )


def test_a_node_shows_its_jobs_by_slot():
    assert nodes.node_block("c01", nodes.node_attributes(BUSY, UTC)) == (
        "c01\n"
        "     state = free\n"
        "     power_state = Running\n"
        "     np = 8\n"
        "     properties = fast,ib\n"
        "     ntype = cluster\n"
        "     jobs = 0-3/41.hub,4/43.hub\n"
        "     status = opsys=linux,ncpus=8\n"
        "     mom_service_port = 15002\n"
        "     mom_manager_port = 15003\n"
        "     gpus = 2\n\n"
    )


def test_the_summary_of_a_node_counts_what_is_free():
    assert nodes.jobs_line(BUSY).split() == (
        ["c01", "free", "2", "2", "0", "24gb/32gb", "3/8", "0/0", "1/2", "43,41"]
    )


def test_a_nodes_note_has_the_operators_words_and_then_the_reason():
    row = NodeRow(Node("c02", note="bad disk"), ("down", "offline"), because("on_fire"))
    assert nodes.state_line(row, nodes.note_of(row, UTC)) == (
        "c02                  down,offline               bad disk; on fire\n"
    )


def test_trace_lines_have_torques_lead_and_stay_on_one_line():
    assert trace_line(TraceLine(NOON + 0.25, "S", "a\nb"), UTC) == (
        "03/04/2025 12:00:00.250 S    a\\nb\n"
    )
    assert trace_line(TraceLine(NOON, "A", "queue=batch", 3), UTC, name_member=True) == (
        "03/04/2025 12:00:00  A    [3] queue=batch\n"
    )
