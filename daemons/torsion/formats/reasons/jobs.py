"""The wording of the reasons that pbs_server gives about jobs and nodes."""

from torsion.formats.reasons.wording import Wording
from torsion.model.reason_kinds import ReasonKind

_WAITING = {
    ReasonKind.HELD: Wording("Not Running: held by {by} on {at}", "release it with `qrls {job}`"),
    ReasonKind.HELD_BY_STAFF: Wording(
        "Not Running: held by {by} on {at}", "ask them to release it with `qrls -h {kinds} {job}`"
    ),
    ReasonKind.TASKS_HELD: Wording(
        "Not Running: held with qhold", "release it with `qrls '{job}'`"
    ),
    ReasonKind.CANNOT_START: Wording(
        "Not Running: held, since it could not start on {nodes}: {cause}",
        "when that is fixed, run `qrls '{job}'`",
    ),
    ReasonKind.TOO_MANY_ATTEMPTS: Wording(
        "Not Running: held after {attempts} attempts. The last: {cause}",
        "to try again, run `qrls '{job}'`",
    ),
    ReasonKind.RESTORED: Wording(
        "Not Running: held, since it comes from a backup or another outdated copy of the store, "
        "and may have run since",
        "if it has not, an operator can run `qrls -h o '{job}'`",
    ),
    ReasonKind.RESTORED_BUT_RUNNING: Wording(
        "Not Running: held, since it comes from a backup, and a later start of it runs on {node}",
        "wait for that, or run `qdel '{job}'` to end it",
    ),
    ReasonKind.RESTORED_BUT_RAN: Wording(
        "Not Running: held, since it comes from a backup, and a later start of it on {node} "
        "ended with status {status}",
        "run `qdel '{job}'`, or to run it again `qrls '{job}'`",
    ),
    ReasonKind.LOST_WITH_STORE: Wording(
        "Lost when the store went back in time, and it may or may not have run before that",
        "look for its output, and submit it anew if there is none",
    ),
    ReasonKind.AWAITED: Wording(
        "Not Running: jobs that have yet to name it in a before or syncwith dependency: {count}"
    ),
    ReasonKind.DEPENDENCY: Wording(
        "Not Running: waiting for its dependency {term}{more}",
        "`torsion why` on that job says how it is doing",
    ),
    ReasonKind.DEPENDENCY_AWAITS_RERUN: Wording(
        "Not Running: its dependency {term} does not hold, so it waits for a rerun of job {parent}",
        "run `job requeue {parent}`, or set another condition with `qalter -W depend=... {job}`",
    ),
    ReasonKind.DEPENDENCY_DELAY: Wording("Not Running: its dependency {term} is met on {at}"),
    ReasonKind.DEPENDENCY_NAMESAKE: Wording(
        "Not Running: as a singleton it waits for job {parent}, which has the same owner and name",
        "`torsion why {parent}` says how that is doing",
    ),
    ReasonKind.DEPENDENCY_COUNTERPART: Wording(
        "Not Running: by its dependency {term}, a task waits for the same task of job {parent}",
        "`torsion why {parent}` says how that is doing",
    ),
    ReasonKind.DEPENDENCY_NEVER: Wording(
        "Not Running: its dependency {term} can no longer hold",
        "set another condition with `qalter -W depend=... {job}`, or run `qdel {job}`",
    ),
    ReasonKind.TASK_ABANDONED: Wording("Task deleted as result of its dependency {term}"),
    ReasonKind.DEFERRED: Wording(
        "Not Running: it asked not to start before {at}", "`qalter -a TIME {job}` changes that"
    ),
    ReasonKind.QUEUE_STOPPED: Wording(
        "Not Running: queue {queue} is stopped", "an operator can run `qstart {queue}`"
    ),
    ReasonKind.ROUTING: Wording(
        "Not Running: in routing queue {queue} until a destination takes it: {cause}"
    ),
    ReasonKind.SCHEDULING_OFF: Wording(
        "Not Running: scheduling is turned off",
        "an operator can run `qmgr -c 'set server scheduling = True'`",
    ),
    ReasonKind.SCHEDULER_ABSENT: Wording(
        "Not Running: the scheduler is not running",
        "an operator can start pbs_sched on {host} (`systemctl start pbs_sched`)",
    ),
    ReasonKind.SCHEDULER_FAULT: Wording(
        "Not Running: the scheduler hit an internal error over this request, and passes over it",
        "change the request with qalter, or ask an operator to report the error in sched_logs",
    ),
    ReasonKind.ARRAY_LIMIT: Wording(
        "Not Running: the array may run only {limit} tasks at once",
        "`qalter -t %N '{job}[]'` changes that",
    ),
    ReasonKind.LINED_UP: Wording(
        "Not Running: it is lined up on a node, behind other short tasks of its job"
    ),
    ReasonKind.UNSEEN: Wording("Not Running: the scheduler has yet to look at it"),
    ReasonKind.REQUEUED: Wording("Requeued from {node}: {cause}"),
    ReasonKind.RERUN: Wording("Requeued at request of {by}"),
    ReasonKind.RERUN_WITH_NOTE: Wording("Requeued at request of {by}{note}"),
}

_RUNNING = {
    ReasonKind.STARTED: Wording("Job started on {at}"),
    ReasonKind.SUSPENDED: Wording("Suspended", "an operator can run `qsig -s resume '{job}'`"),
    ReasonKind.STOPPING: Wording("{cause}. It was sent SIGTERM, and gets SIGKILL after {grace} s"),
    ReasonKind.NODE_DOWN: Wording("Node {node} is down. Unless it is back by {at}, the job {fate}"),
    ReasonKind.STOP_PENDING: Wording(
        "{cause}. Node {node} is down, so that is carried out when it returns, or on {at}",
        "an operator need not wait: `qdel -p`",
    ),
    ReasonKind.ARRAY: Wording("Array of {total}: {tally}"),
    ReasonKind.ARRAY_WITH_FAILURES: Wording(
        "Array of {total}: {tally}. Failed: {failed}",
        "rerun only those with `qrerun --failed {job}`",
    ),
    ReasonKind.ARRAY_WAITS: Wording("{summary}. {cause}"),
}

_ENDED = {
    ReasonKind.EXITED: Wording("Job exited with status {status}"),
    ReasonKind.SIGNALLED: Wording("Job was killed by {signal} (exit status {status})"),
    ReasonKind.TOTAL_CPUT_EXCEEDED: Wording(
        "job killed: cput {used} exceeded limit {limit}, counting all its nodes",
        "`torsion why` on the job says how much cput to ask for",
    ),
    ReasonKind.DELETED: Wording("Job deleted at request of {by}{note}"),
    ReasonKind.TASK_DELETED: Wording("Task deleted before it ran"),
    ReasonKind.LOST: Wording(
        "Job was lost on {node}: {cause}", "it is not rerunnable, so check its work and resubmit it"
    ),
    ReasonKind.UNDELIVERED: Wording("{cause}. But {note}"),
    ReasonKind.DEPENDENCY_BROKEN: Wording(
        "Job deleted as result of dependency on job {job}: it {outcome}, so {term} cannot hold"
    ),
    ReasonKind.NO_ROUTE: Wording("Job deleted: no destination of queue {queue} takes it: {cause}"),
}

_NODES = {
    ReasonKind.NEVER_REPORTED: Wording(
        "pbs_mom has never reported from this node",
        "run site.yml, then see `systemctl status pbs_mom` there",
    ),
    ReasonKind.SILENT: Wording(
        "pbs_mom has been silent since {at}", "check the node's power, network and pbs_mom"
    ),
    ReasonKind.MOM_STOPPED: Wording(
        "pbs_mom was stopped on {at}", "run `systemctl start pbs_mom` there"
    ),
    ReasonKind.UNHEARD_SINCE_RESTORE: Wording(
        "pbs_mom has not reported since the server was restored", "run site.yml on the node"
    ),
    ReasonKind.WENT_DOWN: Wording("node {node} went down"),
    ReasonKind.GAVE_UP: Wording(
        "node {node} was down for longer than the grace period, {grace_seconds}"
    ),
    ReasonKind.SPOOL_WIPED: Wording("node {node} came back with an empty spool"),
    ReasonKind.RECORD_VANISHED: Wording("node {node} no longer has a record of the run"),
    ReasonKind.GPUS_DIFFER: Wording(
        "WARNING: the inventory lists {listed} GPUs but pbs_mom finds {found}",
        "check the driver or correct the inventory",
    ),
    ReasonKind.GPU_OUT: Wording("GPU {gpu} is out of service: {cause}"),
    ReasonKind.CORES_DIFFER: Wording("WARNING: np is {listed} but pbs_mom finds {found} cores"),
}

WORDINGS = _WAITING | _RUNNING | _ENDED | _NODES
