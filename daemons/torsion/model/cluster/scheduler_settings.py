"""The attributes that steer the scheduler and that Torque does not have."""

from torsion.model.cluster.attributes import Attribute, AttributeKind
from torsion.model.job.preemption import PreemptMode
from torsion.model.resources.warning_signal import parse_warning_signal

FAIRSHARE_KINDS = ("user", "group", "account")
_SLOT_LIMITS = (
    Attribute("max_running_slots", AttributeKind.NUMBER),
    Attribute("max_user_slots", AttributeKind.NUMBER),
    Attribute("max_group_slots", AttributeKind.NUMBER),
)


def _signal_name(text: str) -> str:
    try:
        warning = parse_warning_signal(f"{text.strip()}@1")
    except ValueError:
        raise ValueError("name a signal that a program can handle, such as TERM or USR1") from None
    return warning.number.name


SERVER_POLICY = (
    *_SLOT_LIMITS,
    Attribute("backfill_depth", AttributeKind.NUMBER, "10"),
    # Points of priority for each unit of the queue's Priority, unit of -p, hour waited, walltime
    # waited, and doubling of slots.
    Attribute("priority_queue_weight", AttributeKind.NUMBER, "1000"),
    Attribute("priority_job_weight", AttributeKind.NUMBER, "1"),
    Attribute("priority_age_weight", AttributeKind.NUMBER, "60"),
    Attribute("priority_expansion_weight", AttributeKind.NUMBER, "200"),
    Attribute("priority_size_weight", AttributeKind.NUMBER, "0", least=-1_000_000),
    Attribute("priority_overdue_time", AttributeKind.DURATION, "08:00:00"),
    # Points for each percent of recent use below the target. Targets are percentages, by name.
    *(
        Attribute(f"fairshare_{kind}_weight", AttributeKind.NUMBER, "100")
        for kind in FAIRSHARE_KINDS
    ),
    *(Attribute(f"fairshare_{kind}_target", AttributeKind.NUMBERS) for kind in FAIRSHARE_KINDS),
    Attribute("fairshare_half_life", AttributeKind.DURATION, "168:00:00"),
)
QUEUE_POLICY: tuple[Attribute, ...] = (
    *_SLOT_LIMITS,
    Attribute("preempts", AttributeKind.LIST),
    # These say what happens to the queue's own jobs when they are preempted.
    Attribute("preempt_mode", AttributeKind.TEXT, "requeue", tuple(m.value for m in PreemptMode)),
    Attribute("preempt_signal", AttributeKind.TEXT, parse=_signal_name),
    Attribute("preempt_grace_time", AttributeKind.DURATION),
    Attribute("preempt_min_run_time", AttributeKind.DURATION),
)
