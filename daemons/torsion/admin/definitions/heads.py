"""The definition of `torsion heads`, for a cluster with three heads."""

from torsion.admin.definitions.common import with_short_help
from torsion.commands.framework.definition import Command, Option

_STATUS = Command(
    name="torsion heads status",
    summary="show each head's role, and which head the cluster waits for",
    operands="",
    description="""\
Prints a line for each head, with its role and the last commit in its copy of the store.

The exit status is 1 if no pbs_server is serving.""",
    options=(),
    examples=(("torsion heads status", "Show which head leads."),),
    entry_point="torsion.admin.head.heads:status",
)

_MOVE = Command(
    name="torsion heads move",
    summary="move the service off a head, as before a reboot",
    operands="[HEAD]",
    description="""\
Gives other heads the roles that HEAD has, or that this host has: the primary Redis, the serving
pbs_server and the scheduling pbs_sched. HEAD goes on as a standby. Commands that are under way
wait for a moment, and nothing is lost.""",
    options=(),
    examples=(("torsion heads move head2", "Prepare head2 for a reboot."),),
    entry_point="torsion.admin.head.heads:move",
)

_FORCE = Command(
    name="torsion heads force",
    summary="go on without a head that may hold the latest jobs",
    operands="",
    description="""\
Use this only if the cluster waits for a head that is gone for good. The cluster then goes on from
the latest store on the heads that are up, of which there must be two. Whatever only the missing
head holds is lost.

Job numbers jump ahead, so that none is given twice. Jobs that the nodes still run go on. The other
unfinished jobs are held, since they may have run, and tokens are revoked.

Without --yes it only says what may be lost, and the exit status is 1.""",
    options=(
        Option("--yes", "do it"),
        Option("--keep", "go on from this head's store, if the heads' stores differ", "HEAD"),
    ),
    examples=(
        ("torsion heads force", "Say what may be lost."),
        ("torsion heads force --yes", "Go on."),
    ),
    entry_point="torsion.admin.head.heads:force",
)

VERBS = with_short_help(
    Command(
        name="torsion heads",
        summary="show or change the roles of three heads",
        operands="",
        description="These verbs are for a cluster with three heads. Run them as root on any head.",
        options=(),
        examples=(("torsion heads status", "Show which head leads."),),
        verbs=(_STATUS, _MOVE, _FORCE),
    )
)
