"""What a job's stderr says when the job is stopped, in the words that programs look for."""

import time

from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason

_MEMORY = (ReasonKind.OVER_MEMORY, ReasonKind.MEMORY_RAN_OUT, ReasonKind.MEMORY_TAKEN)


def stop_notice(job: str, node: str, at: float, reason: Reason | None, cause: str) -> str:
    """`reason` is None if the job was cancelled. `cause` has its figures in words, if any."""
    kind = reason.kind if reason else ""
    if kind in _MEMORY:
        notice = f"Detected 1 oom-kill event(s) in StepId={job}.batch"
    else:
        due = " DUE TO TIME LIMIT" if kind == ReasonKind.OVER_TIME else ""
        moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(at))
        notice = f"*** JOB {job} ON {node} CANCELLED AT {moment}{due} ***"
    lines = (notice, cause) if cause and kind != ReasonKind.OVER_TIME else (notice,)
    return "".join(f"slurmstepd: error: {line}\n" for line in lines)
