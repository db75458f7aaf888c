"""What the scheduler says about a job that waits."""

from torsion.formats.reasons.wording import Wording
from torsion.model.reason_kinds import ReasonKind

_GIVE_A_WALLTIME = "with a walltime (`qalter -l walltime=...`) it may start sooner"
_SEE_RESERVATIONS = "`showres` lists reservations"

WORDINGS: dict[str, Wording] = {
    ReasonKind.SCHEDULER_SILENT: Wording(
        "Not Running: the scheduler is not running, or does not answer",
        "an operator can run `systemctl restart pbs_sched` on the server's host",
    ),
    ReasonKind.ABOUT_TO_START: Wording(
        "Not Running: there is room for it, and it is about to start"
    ),
    ReasonKind.NODES_BUSY: Wording("Not Running: the nodes are busy, and it needs {wanted}"),
    ReasonKind.NODES_BUSY_UNTIL: Wording(
        "Not Running: the nodes are busy, and it needs {wanted}; expected to start by {start_at}"
    ),
    ReasonKind.NODES_OUT: Wording(
        "Not Running: it needs {wanted}, and too many such nodes are down or offline ({nodes})",
        "`pbsnodes -ln` says why",
    ),
    ReasonKind.NODES_AVOIDED: Wording(
        "Not Running: it failed to start on {nodes}, and the other nodes are not enough",
        "`tracejob` says what went wrong there",
    ),
    ReasonKind.NODES_NOT_UPGRADED: Wording(
        "Not Running: the earlier release of pbs_mom on {nodes} would run it wrongly, and the "
        "other nodes are not enough",
        "it can start once an operator has upgraded those nodes",
    ),
    ReasonKind.NO_SUCH_NODES: Wording(
        "Not Running: it needs {wanted}, which {where} does not have",
        "ask for less with `qalter -l`, or delete it",
    ),
    ReasonKind.WOULD_DELAY: Wording(
        "Not Running: it would delay job {job}, which is ahead of it and due on {start_at}",
        "with a walltime that ends by then (`qalter -l walltime=...`) it may start sooner",
    ),
    ReasonKind.NO_WALLTIME_WOULD_DELAY: Wording(
        "Not Running: it has no walltime, so it could delay job {job}, which is ahead of it",
        _GIVE_A_WALLTIME,
    ),
    ReasonKind.ROOM_KEPT: Wording(
        "Not Running: what it needs is kept for job {job}, which is ahead of it"
    ),
    ReasonKind.LIMIT_KEPT: Wording(
        "Not Running: what {who} has left of {attribute} is kept for job {job}, which is overdue",
        "it waits until that job has started, or is held or deleted",
    ),
    ReasonKind.LIMIT_REACHED: Wording(
        "Not Running: {who} is using {used} of the {most} {unit} allowed by {attribute} "
        "({owner}), and it needs {wanted} more",
        "it waits for one of those jobs to end",
    ),
    ReasonKind.LIMIT_TOO_LOW: Wording(
        "Not Running: {attribute} ({owner}) allows {who} {most} {unit}, and it needs {wanted}",
        "ask for less, or have a manager run `qmgr -c 'set {owner} {attribute} {enough}'`",
    ),
    ReasonKind.COUNTED_IN_USE: Wording(
        "Not Running: it needs {wanted} {unit}, and {used} of the {most} in {attribute} "
        "({owner}) are in use"
    ),
    ReasonKind.NODES_RESERVED: Wording(
        "Not Running: nodes that it needs are in reservation {reservation}, which has no end",
        "an operator can end it with `releaseres {reservation}`",
    ),
    ReasonKind.NODES_RESERVED_UNTIL: Wording(
        "Not Running: nodes that it needs are in reservation {reservation} until {end_at}",
        _SEE_RESERVATIONS,
    ),
    ReasonKind.RUNS_INTO_RESERVATION: Wording(
        "Not Running: it would not end before reservation {reservation} begins on {start_at}",
        "with a shorter walltime (`qalter -l walltime=...`) it may start sooner",
    ),
    ReasonKind.NO_WALLTIME_BEFORE_RESERVATION: Wording(
        "Not Running: it has no walltime, so it might not end before reservation {reservation} "
        "begins on {start_at}",
        _GIVE_A_WALLTIME,
    ),
    ReasonKind.RESERVATION_NOT_BEGUN: Wording(
        "Not Running: its reservation {reservation} begins on {start_at}"
    ),
    ReasonKind.RESERVATION_UNKNOWN: Wording(
        "Not Running: it asks for reservation {reservation}, which does not exist or has ended",
        "`showres` lists the others; name one with `qalter -l advres=...`, or delete the job",
    ),
    ReasonKind.RESERVATION_NOT_ADMITTED: Wording(
        "Not Running: reservation {reservation} does not admit this job of {user}",
        "`showres` shows whom it admits",
    ),
    ReasonKind.RESERVATION_TOO_SHORT: Wording(
        "Not Running: its walltime of {walltime_seconds} does not fit into reservation "
        "{reservation}, which ends on {end_at}",
        "shorten it with `qalter -l walltime=...`",
    ),
    ReasonKind.LONGER_THAN_GAP: Wording(
        "Not Running: nodes that it needs are in reservation {reservation}, which recurs after at "
        "most {gap_seconds}",
        "it needs a shorter walltime than that (`qalter -l walltime=...`), or other nodes",
    ),
    ReasonKind.GPUS_MISSING: Wording(
        "it needs {wanted}, and pbs_mom finds fewer GPUs than the inventory lists on {nodes}",
        "an operator can check the driver there, or correct the inventory",
    ),
    # Why a node cannot take a job. Each follows the names of one node or many.
    ReasonKind.NODE_IS_NOT: Wording("not the node that it names, {node}"),
    ReasonKind.NODE_NOT_LISTED: Wording("without any of the names or properties {label}"),
    ReasonKind.NODE_EXCLUDED: Wording("excluded by the job"),
    ReasonKind.NODE_LACKS: Wording("without the property {label}"),
    ReasonKind.NODE_OUTSIDE_RESERVATION: Wording("outside its reservation {reservation}"),
    ReasonKind.NODE_TOO_FEW_SLOTS: Wording("too small: np={has}, and it needs {wanted}"),
    ReasonKind.NODE_TOO_FEW_GPUS: Wording("too few GPUs: gpus={has}, and it needs {wanted}"),
    ReasonKind.NODE_TOO_LITTLE_MEMORY: Wording("less memory than the {wanted_bytes} that it needs"),
    ReasonKind.NODE_AVOIDED: Wording("it failed to start there"),
    ReasonKind.NODE_IS_OFFLINE: Wording("offline"),
    ReasonKind.NODE_IS_DOWN: Wording("down"),
    ReasonKind.NODE_IS_SICK: Wording("out of service with a fault"),
    ReasonKind.NODE_NOT_UPGRADED: Wording("its pbs_mom must be upgraded to run this job"),
    ReasonKind.NODE_IS_RESERVED: Wording("closed to it by reservation {reservation}"),
    ReasonKind.NODE_NOT_EMPTY: Wording("busy: it needs a node to itself"),
    ReasonKind.NODE_SLOTS_TAKEN: Wording("busy: too few slots are free (it needs {wanted})"),
    ReasonKind.NODE_GPUS_TAKEN: Wording("busy: too few GPUs are free (it needs {wanted})"),
    ReasonKind.NODE_MEMORY_TAKEN: Wording(
        "busy: too little memory is free (it needs {wanted_bytes})"
    ),
    ReasonKind.NODE_LACKS_VALUE: Wording("{resource} is {has}, and it needs {wanted}"),
    ReasonKind.NODE_TOO_LITTLE_STOCK: Wording(
        "too little {resource}: {has}, and it needs {wanted}"
    ),
    ReasonKind.NODE_STOCK_TAKEN: Wording("busy: too little {resource} is free (it needs {wanted})"),
    ReasonKind.NODE_RUNS_ENOUGH: Wording("busy: the most jobs that may run there is {most}"),
    ReasonKind.NODE_KEPT: Wording("room is kept for job {job}"),
    ReasonKind.NODE_HELD: Wording("room is held for job {job}, which preempts others there"),
    ReasonKind.NODE_LENT: Wording("its idle slots belong to job {job}, which is suspended"),
    ReasonKind.NODE_HAS_ROOM: Wording("room for it, or for a part of it"),
}
