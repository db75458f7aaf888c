"""What a job's stderr says, after Torque's "job killed: ", when a limit ends the job."""

from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason


def notice_of(reason: Reason | None) -> str:
    """Returns an empty text if no limit ended the job."""
    match reason:
        case Reason(ReasonKind.OVER_TIME, figures):
            return "{resource} {used_seconds} exceeded limit {limit_seconds}".format_map(figures)
        case Reason(ReasonKind.OVER_MEMORY, figures):
            used, limit = (int(figures[name]) >> 10 for name in ("used_bytes", "limit_bytes"))
            return f"{figures['resource']} {used}kb exceeded limit {limit}kb"
        case Reason(ReasonKind.MEMORY_RAN_OUT):
            return "the node ran out of memory, and the job had asked for none (-l mem=)"
        case Reason(ReasonKind.MEMORY_TAKEN):
            return "the node ran out of memory, although the job was within its request"
        case Reason(ReasonKind.TOO_MANY_PROCESSES, figures):
            return "it reached its limit of {limit} processes and threads".format_map(figures)
        case Reason(ReasonKind.TOTAL_CPUT_EXCEEDED, figures):
            return "cput {used} exceeded limit {limit}, counting all its nodes".format_map(figures)
        case Reason(ReasonKind.FILLED_DISK):
            return "it filled a disk of the node"
    return ""
