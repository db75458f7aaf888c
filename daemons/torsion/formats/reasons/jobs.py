"""What the server says about jobs and nodes."""

from torsion.formats.reasons.wording import Wording

_WAITING = {
    "held": Wording("Not Running: held by {by} on {at}", "release it with `qrls {job}`"),
    "held_by_staff": Wording(
        "Not Running: held by {by} on {at}", "ask them to release it with `qrls -h {kinds} {job}`"
    ),
    "tasks_held": Wording("Not Running: held with qhold", "release it with `qrls '{job}'`"),
    "unfit": Wording(
        "Not Running: held, since it could not start on {nodes}: {cause}",
        "when that is mended, run `qrls '{job}'`",
    ),
    "restless": Wording(
        "Not Running: held after {attempts} attempts. The last: {cause}",
        "to try again, run `qrls '{job}'`",
    ),
    "restored": Wording(
        "Not Running: held, since it comes from a backup and may have run after that was taken",
        "if it has not, an operator can run `qrls -h o '{job}'`",
    ),
    "restored_but_running": Wording(
        "Not Running: held, since it comes from a backup, and a later start of it runs on {node}",
        "wait for that, or run `qdel '{job}'` to end it",
    ),
    "restored_but_ran": Wording(
        "Not Running: held, since it comes from a backup, and a later start of it on {node} "
        "ended with status {status}",
        "run `qdel '{job}'`, or to run it again `qrls '{job}'`",
    ),
    "awaited": Wording(
        "Not Running: jobs that have yet to name it in a before or syncwith dependency: {count}"
    ),
    "dependency": Wording(
        "Not Running: waiting for its dependency {term}{more}",
        "`torsion why` on that job says how it is doing",
    ),
    "dependency_awaits_rerun": Wording(
        "Not Running: its dependency {term} does not hold, so it waits for a rerun of job {parent}",
        "run `job requeue {parent}`, or set another condition with `qalter -W depend=... {job}`",
    ),
    "deferred": Wording(
        "Not Running: it asked not to start before {at}", "`qalter -a TIME {job}` changes that"
    ),
    "queue_stopped": Wording(
        "Not Running: queue {queue} is stopped", "an operator can run `qstart {queue}`"
    ),
    "routing": Wording(
        "Not Running: in routing queue {queue} until a destination takes it: {cause}"
    ),
    "scheduling_off": Wording(
        "Not Running: scheduling is turned off",
        "an operator can run `qmgr -c 'set server scheduling = True'`",
    ),
    "scheduler_absent": Wording(
        "Not Running: the scheduler is not running",
        "an operator can start pbs_sched on {host} (`systemctl start pbs_sched`)",
    ),
    "scheduler_fault": Wording(
        "Not Running: the scheduler hit an internal error over this request, and passes over it",
        "change the request with qalter, or ask an operator to report the error in sched_logs",
    ),
    "array_limit": Wording(
        "Not Running: the array may run only {limit} tasks at once",
        "`qalter -t %N '{job}[]'` changes that",
    ),
    "unseen": Wording("Not Running: the scheduler has yet to look at it"),
    "requeued": Wording("Requeued from {node}: {cause}"),
    "rerun": Wording("Requeued at request of {by}"),
    "rerun_with_note": Wording("Requeued at request of {by}{note}"),
}

_RUNNING = {
    "started": Wording("Job started on {at}"),
    "suspended": Wording("Suspended", "an operator can run `qsig -s resume '{job}'`"),
    "stopping": Wording("{cause}. It was sent SIGTERM, and gets SIGKILL after {grace} s"),
    "node_down": Wording("Node {node} is down. Unless it is back by {at}, the job {fate}"),
    "stop_pending": Wording(
        "{cause}. Node {node} is down, so that is carried out when it returns, or on {at}",
        "an operator need not wait: `qdel -p`",
    ),
    "array": Wording("Array of {total}: {tally}"),
    "array_with_failures": Wording(
        "Array of {total}: {tally}. Failed: {failed}",
        "rerun only those with `qrerun --failed {job}`",
    ),
    "array_waits": Wording("{summary}. {cause}"),
}

_ENDED = {
    "exited": Wording("Job exited with status {status}"),
    "signalled": Wording("Job was killed by {signal} (exit status {status})"),
    "total_cput_exceeded": Wording(
        "job killed: cput {used} exceeded limit {limit}, counting all its nodes",
        "ask for more with -l cput",
    ),
    "deleted": Wording("Job deleted at request of {by}{note}"),
    "task_deleted": Wording("Task deleted before it ran"),
    "lost": Wording(
        "Job was lost on {node}: {cause}", "it is not rerunnable, so check its work and resubmit it"
    ),
    "undelivered": Wording("{cause}. But {note}"),
    "dependency_broken": Wording(
        "Job deleted as result of dependency on job {job}: it {outcome}, so {term} cannot hold"
    ),
    "no_route": Wording("Job deleted: no destination of queue {queue} takes it: {cause}"),
}

_NODES = {
    "never_reported": Wording(
        "pbs_mom has never reported from this node",
        "run site.yml, then see `systemctl status pbs_mom` there",
    ),
    "silent": Wording(
        "pbs_mom has been silent since {at}", "check the node's power, network and pbs_mom"
    ),
    "mom_stopped": Wording("pbs_mom was stopped on {at}", "run `systemctl start pbs_mom` there"),
    "unheard_since_restore": Wording(
        "pbs_mom has not reported since the server was restored", "run site.yml on the node"
    ),
    "went_down": Wording("node {node} went down"),
    "gave_up": Wording("node {node} was down for longer than the grace period, {grace_seconds}"),
    "spool_wiped": Wording("node {node} came back with an empty spool"),
    "record_vanished": Wording("node {node} no longer has a record of the run"),
    "gpus_differ": Wording(
        "WARNING: the inventory lists {listed} GPUs but pbs_mom finds {found}",
        "check the driver or correct the inventory",
    ),
    "cores_differ": Wording("WARNING: np is {listed} but pbs_mom finds {found} cores"),
}

WORDINGS = _WAITING | _RUNNING | _ENDED | _NODES
