"""What srun says when tasks fail or a step cannot be had, and the status that it exits with."""

import errno
import os
import signal
from collections.abc import Iterable, Iterator
from datetime import datetime

from torsion.formats.slurm.errors import SlurmError
from torsion.model.job.ranges import Ranges
from torsion.model.job.step import StepEnd
from torsion.protocol.attach import AttachResult

_NOT_STARTED = 127
_REFUSALS = {
    "slots": "More processors requested than permitted",
    "nodes": "Requested node configuration is not available",
    "gpus": "Invalid generic resource (gres) specification",
    "memory": "Memory required by task is not available",
    "time": "Requested nodes are busy",
}


def refusal(job: int, lacking: str, cause: str) -> SlurmError:
    phrase = _REFUSALS.get(lacking, "Job/step already completing or completed")
    return SlurmError(f"Unable to create step for job {job}: {phrase}", cause)


def exit_status(results: Iterable[AttachResult]) -> int:
    """A signal comes before any exit code, and otherwise the highest counts."""
    return max(((bool(each.signal), _status(each)) for each in results), default=(False, 0))[1]


def failure_lines(node: str, ranks: list[int], result: AttachResult) -> Iterator[str]:
    """Yields what is said about tasks of one node that ended alike."""
    if result.trouble:
        call = "execve()" if result.status == _NOT_STARTED else node
        yield f"slurmstepd: error: {call}: {result.trouble}"
    if result.end == StepEnd.MEMORY:
        how = "Out Of Memory"
    elif result.signal:
        how = signal.strsignal(result.signal) or f"Signal {result.signal}"
    else:
        how = f"Exited with exit code {_status(result)}"
    tasks = f"task{'s' * (len(ranks) > 1)} {Ranges.of((rank, rank) for rank in ranks)}"
    yield f"srun: error: {node}: {tasks}: {how}"


def end_line(step: str, node: str, end: str, now: datetime) -> str:
    why = {StepEnd.TIME.value: " DUE TO TIME LIMIT", StepEnd.MEMORY.value: " DUE TO MEMORY LIMIT"}
    when = now.strftime("%Y-%m-%dT%H:%M:%S")
    return f"slurmstepd: error: *** STEP {step} ON {node} CANCELLED AT {when}{why.get(end, '')} ***"


def _status(result: AttachResult) -> int:
    if result.end == StepEnd.MEMORY:
        return 1
    if result.status == _NOT_STARTED and result.trouble:  # Slurm's is the errno of the exec.
        causes = (each for each in errno.errorcode if result.trouble.endswith(os.strerror(each)))
        return next(causes, errno.ENOENT)
    return result.status
