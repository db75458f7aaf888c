"""The definitions of the `torsion` verbs that an operator runs on the cluster's own hosts.

Their code is in admin/host/ or, if it needs the server's or the scheduler's, in admin/head/.
"""

from torsion.admin.definitions.common import (
    ASK_BECOME_PASS,
    HERE,
    INVENTORY,
    SELECTION,
    with_short_help,
)
from torsion.commands.framework.definition import Command, Option

DEFAULT_REPORT_DAYS = 30
_REPORT_KINDS = ("user", "group", "account", "queue")

_DOCTOR = Command(
    name="torsion doctor",
    summary="check every link of the cluster, and say how to fix it",
    operands="",
    description="""\
Checks what a job depends on, from trqauthd to the queues' ACLs, and prints a line for each
check with the fix for each fault. It changes nothing.

On a host it checks the cluster as that host sees it. In a site directory on the controller, or
with --inventory, it checks every host over SSH.

The exit status is 1 if there is a fault. A warning is not a fault.""",
    options=(
        INVENTORY,
        Option("--here", "check from this machine only, even in a site directory"),
        ASK_BECOME_PASS,
        Option("--json", "print the checks as JSON"),
        Option(
            "--facts", "print this host's facts for the controller's doctor", "EXTENT", hidden=True
        ),
    ),
    examples=(
        ("torsion doctor", "Check the cluster."),
        ("torsion doctor --json", "The same, for a monitoring system."),
    ),
    entry_point="torsion.admin.host.doctor.verb:run",
    exclusive=(("-i", "--here", "--facts"),),
)

_TEST = Command(
    name="torsion test",
    summary="run a short job on each node, and say where it fails",
    operands="[NODE...]",
    description="""\
Runs a short job on each NODE, or on every node, and prints a line for each. The jobs go to a
temporary queue, so no ACL or limit of the site's is in their way. It needs a manager's rights.

The exit status is 1 if a job fails or pbs_sched is not running.""",
    options=(
        Option("--offline", "also test nodes that are offline"),
        Option("--ssh", "also go from each node to the next over SSH, inside a job"),
        Option("--user", "as root, run the jobs as this user (default: nobody)", "NAME"),
    ),
    examples=(
        ("torsion test", "Test every node."),
        ("torsion test node3 --offline", "Test a repaired node before it returns to service."),
    ),
    entry_point="torsion.admin.host.smoke_test:run",
)

_REPORT = Command(
    name="torsion report",
    summary="sum up usage, waits and efficiency over a period",
    operands="[PATH...]",
    description=f"""\
Sums up the accounting records of finished jobs by user, group, account and queue. Each PATH is
an accounting file or a directory of them. Without one it reads the cluster's own, on the head.

A job counts on the day that it ended. The period is the last {DEFAULT_REPORT_DAYS} days, or all
that the named files hold.""",
    options=(
        Option(
            "--by",
            "which tables to print, with commas between (default: all)",
            "KINDS",
            _REPORT_KINDS,
        ),
        Option("--from", "the first day, as YYYY-MM-DD", "DAY"),
        Option("--to", "the last day", "DAY"),
        Option("--month", "one calendar month", "YYYY-MM"),
        Option("--days", "the last N days, with today", "N"),
        *(Option(f"--{kind}", f"only this {kind}'s jobs", kind.upper()) for kind in _REPORT_KINDS),
        Option("--format", "table (the default), csv or json", "FORMAT", ("table", "csv", "json")),
        Option("--csv", "the same as --format csv"),
        Option("--json", "the same as --format json"),
    ),
    examples=(
        ("torsion report --month 2026-03 --by account --csv", "March's usage by account."),
        ("torsion report --user alice --by queue", "Which queues alice has used."),
    ),
    entry_point="torsion.admin.host.report.verb:run",
    exclusive=(("--format", "--csv", "--json"),),
)

_DIFF = Command(
    name="torsion diff",
    summary="compare the inventory with the live server",
    operands="[WHAT...]",
    description=f"""\
Compares the inventory with the live server's settings, queues and nodes, and says which side
was changed. {SELECTION}

Outside a site directory, the head's copy of the last applied inventory stands in for it.

The exit status is 0 if the two agree, 1 if they differ, and 2 if they cannot be compared.""",
    options=(
        INVENTORY,
        HERE,
        ASK_BECOME_PASS,
        Option("--qmgr", "compare this saved `qmgr -c 'p s'` instead", "FILE"),
        Option("--nodes", "compare this nodes file instead", "FILE"),
        Option("--json", "print the differences as JSON"),
        Option("--facts", "print the server's configuration for the controller", hidden=True),
    ),
    examples=(
        ("torsion diff", "Show every difference."),
        ("torsion diff queue gpu", "Compare one queue."),
    ),
    entry_point="torsion.admin.head.drift.diff:run",
)

_SIMULATE = Command(
    name="torsion simulate",
    summary="replay a workload through the scheduler",
    operands="FILE...",
    description="""\
Replays recorded jobs through the scheduler's own code on a virtual clock, and prints the
utilisation and the waits. It shows what another policy or more nodes would do, and does not
touch the cluster.

Each FILE is an accounting file, a directory of them, or a Standard Workload Format trace. It
may be gzipped.""",
    options=(
        Option("--policy", "qmgr commands, as `qmgr -c 'p s'` prints them", "FILE"),
        Option("-c", "one more qmgr command; may be repeated", "COMMAND"),
        Option("--nodes-file", "use these nodes in place of the recorded ones", "FILE"),
        Option("--nodes", "use N equal nodes in place of the recorded ones", "N"),
        Option("--add-nodes", "add N nodes", "N"),
        Option("--np", "the slots of each new node", "K"),
        Option("--memory", "the memory of every node (default: no limit)", "SIZE"),
        Option("--load", "space the arrivals to give this load", "PERCENT"),
        Option(
            "--walltimes",
            "recorded (the default); exact, which is the run time; or rough, which is twice that, "
            "rounded up as people do",
            "KIND",
            ("recorded", "exact", "rough"),
        ),
        Option("--json", "print the figures as JSON, with times in seconds"),
    ),
    examples=(
        ("torsion simulate accounting --add-nodes 4", "What four more nodes would have done."),
        ("torsion simulate trace.swf.gz --load 85", "Replay a public trace at 85% load."),
    ),
    entry_point="torsion.admin.head.simulate.verb:run",
    exclusive=(("--nodes-file", "--nodes"),),
)

VERBS = with_short_help(_DOCTOR, _TEST, _REPORT, _DIFF, _SIMULATE)
