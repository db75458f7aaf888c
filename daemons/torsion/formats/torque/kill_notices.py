"""What a job's stderr says, after Torque's "job killed: ", when a limit ends the job."""

from torsion.model.reasons import Reason


def notice_of(reason: Reason | None) -> str:
    """Empty for any other end."""
    match reason:
        case Reason("over_time", figures):
            return "{resource} {used_seconds} exceeded limit {limit_seconds}".format_map(figures)
        case Reason("over_memory", figures):
            used, limit = (int(figures[name]) >> 10 for name in ("used_bytes", "limit_bytes"))
            return f"{figures['resource']} {used}kb exceeded limit {limit}kb"
        case Reason("memory_ran_out"):
            return "the node ran out of memory, and the job had asked for none (-l mem=)"
        case Reason("memory_taken"):
            return "the node ran out of memory, although the job was within its request"
        case Reason("too_many_processes", figures):
            return "it reached its limit of {limit} processes and threads".format_map(figures)
        case Reason("total_cput_exceeded", figures):
            return "cput {used} exceeded limit {limit}, counting all its nodes".format_map(figures)
        case Reason("filled_disk"):
            return "it filled a disk of the node"
    return ""
