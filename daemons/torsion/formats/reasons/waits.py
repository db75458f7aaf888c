"""What the scheduler says about a job that waits."""

from torsion.formats.reasons.wording import Wording

_GIVE_A_WALLTIME = "with a walltime (`qalter -l walltime=...`) it may start sooner"
_SEE_RESERVATIONS = "`showres` lists reservations"

WORDINGS: dict[str, Wording] = {
    "scheduler_silent": Wording(
        "Not Running: the scheduler is not running, or does not answer",
        "an operator can run `systemctl restart pbs_sched` on the server's host",
    ),
    "about_to_start": Wording("Not Running: there is room for it, and it is about to start"),
    "nodes_busy": Wording("Not Running: the nodes are busy, and it needs {wanted}"),
    "nodes_busy_until": Wording(
        "Not Running: the nodes are busy, and it needs {wanted}; expected to start by {start_at}"
    ),
    "nodes_out": Wording(
        "Not Running: it needs {wanted}, and too many such nodes are down or offline ({nodes})",
        "`pbsnodes -ln` says why",
    ),
    "nodes_avoided": Wording(
        "Not Running: it failed to start on {nodes}, and the other nodes are not enough",
        "`tracejob` says what went wrong there",
    ),
    "no_such_nodes": Wording(
        "Not Running: it needs {wanted}, which {where} does not have",
        "ask for less with `qalter -l`, or delete it",
    ),
    "would_delay": Wording(
        "Not Running: it would delay job {job}, which is ahead of it and due on {start_at}",
        "with a walltime that ends by then (`qalter -l walltime=...`) it may start sooner",
    ),
    "no_walltime_would_delay": Wording(
        "Not Running: it has no walltime, so it could delay job {job}, which is ahead of it",
        _GIVE_A_WALLTIME,
    ),
    "room_kept": Wording("Not Running: what it needs is kept for job {job}, which is ahead of it"),
    "limit_reached": Wording(
        "Not Running: {who} is using {used} of the {most} {unit} allowed by {attribute} "
        "({owner}), and it needs {wanted} more",
        "it waits for one of those jobs to end",
    ),
    "limit_too_low": Wording(
        "Not Running: {attribute} ({owner}) allows {who} {most} {unit}, and it needs {wanted}",
        "ask for less, or have a manager run `qmgr -c 'set {owner} {attribute} = {wanted}'`",
    ),
    "counted_in_use": Wording(
        "Not Running: it needs {wanted} {unit}, and {used} of the {most} in {attribute} "
        "({owner}) are in use"
    ),
    "nodes_reserved": Wording(
        "Not Running: nodes that it needs are in reservation {reservation}, which has no end",
        "an operator can end it with `releaseres {reservation}`",
    ),
    "nodes_reserved_until": Wording(
        "Not Running: nodes that it needs are in reservation {reservation} until {end_at}",
        _SEE_RESERVATIONS,
    ),
    "runs_into_reservation": Wording(
        "Not Running: it would not end before reservation {reservation} begins on {start_at}",
        "with a shorter walltime (`qalter -l walltime=...`) it may start sooner",
    ),
    "no_walltime_before_reservation": Wording(
        "Not Running: it has no walltime, so it might not end before reservation {reservation} "
        "begins on {start_at}",
        _GIVE_A_WALLTIME,
    ),
    "reservation_not_begun": Wording(
        "Not Running: its reservation {reservation} begins on {start_at}"
    ),
    "reservation_unknown": Wording(
        "Not Running: it asks for reservation {reservation}, which does not exist or has ended",
        "`showres` lists the others; name one with `qalter -l advres=...`, or delete the job",
    ),
    "reservation_not_admitted": Wording(
        "Not Running: reservation {reservation} does not admit this job of {user}",
        "`showres` shows whom it admits",
    ),
    "reservation_too_short": Wording(
        "Not Running: its walltime of {walltime_seconds} does not fit into reservation "
        "{reservation}, which ends on {end_at}",
        "shorten it with `qalter -l walltime=...`",
    ),
    "gpus_missing": Wording(
        "it needs {wanted}, and pbs_mom finds fewer GPUs than the inventory lists on {nodes}",
        "an operator can check the driver there, or correct the inventory",
    ),
    # Why a node cannot take a job. Each follows the names of one node or many.
    "node_is_not": Wording("not the node that it names, {node}"),
    "node_not_listed": Wording("without any of the names or properties {label}"),
    "node_excluded": Wording("excluded by the job"),
    "node_lacks": Wording("without the property {label}"),
    "node_outside_reservation": Wording("outside its reservation {reservation}"),
    "node_too_few_slots": Wording("too small: np={has}, and it needs {wanted}"),
    "node_too_few_gpus": Wording("too few GPUs: gpus={has}, and it needs {wanted}"),
    "node_too_little_memory": Wording("less memory than the {wanted_bytes} that it needs"),
    "node_avoided": Wording("it failed to start there"),
    "node_is_offline": Wording("offline"),
    "node_is_down": Wording("down"),
    "node_is_sick": Wording("out of service with a fault"),
    "node_is_reserved": Wording("closed to it by reservation {reservation}"),
    "node_not_empty": Wording("busy: it needs a node to itself"),
    "node_slots_taken": Wording("busy: too few slots are free (it needs {wanted})"),
    "node_gpus_taken": Wording("busy: too few GPUs are free (it needs {wanted})"),
    "node_memory_taken": Wording("busy: too little memory is free (it needs {wanted_bytes})"),
    "node_kept": Wording("room is kept for job {job}"),
    "node_has_room": Wording("room for it, or for a part of it"),
}
