"""What is said about jobs that preempt others, and about their victims."""

from torsion.formats.reasons.wording import Wording
from torsion.model.reason_kinds import ReasonKind

_PREEMPTED = "Preempted by job {job} of queue {queue}"

WORDINGS: dict[str, Wording] = {
    ReasonKind.PREEMPTED: Wording(f"{_PREEMPTED}, and requeued in its old place in line"),
    ReasonKind.PREEMPTED_AND_CANCELLED: Wording(
        f"{_PREEMPTED}, and cancelled, as preempt_mode of its own queue says", "submit it again"
    ),
    ReasonKind.PREEMPTED_NOT_RERUNNABLE: Wording(
        f"{_PREEMPTED}, and cancelled, since it is not rerunnable",
        "submit it with `-r y`, or to a queue that is not preempted",
    ),
    ReasonKind.PREEMPTED_AND_SUSPENDED: Wording(
        f"{_PREEMPTED}, and suspended", "it resumes by itself once its slots are free"
    ),
    ReasonKind.PREEMPTION_GRACE: Wording(
        f"{_PREEMPTED}. It was sent {{signal}}, and is killed and {{fate}} by {{at}}"
    ),
    ReasonKind.SUSPENSION_GRACE: Wording(f"{_PREEMPTED}. It will be suspended on {{at}}"),
    ReasonKind.PREEMPTING: Wording(
        "Not Running: it has preempted {victims}, and starts in the room that is held for it once "
        "that is clear, by {start_at}"
    ),
    ReasonKind.VICTIMS_TOO_YOUNG: Wording(
        "Not Running: it needs {wanted}, and the jobs that it could preempt have not all had their "
        "preempt_min_run_time; the next has had it on {at}"
    ),
    ReasonKind.VICTIMS_TOO_FEW: Wording(
        "Not Running: it needs {wanted}, and preempting the jobs of {queues} would not free that"
    ),
}
