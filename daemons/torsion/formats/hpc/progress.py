"""The line that `job wait` keeps up to date."""

from torsion.formats.hpc.layouts import counts_in_words
from torsion.formats.reasons import words
from torsion.model.units import format_duration
from torsion.protocol.client.task_views import JobView, Phase

_BAR_WIDTH = 20


def progress_line(job: JobView, now: float, width: int) -> str:
    if job.phase is Phase.QUEUED and job.reason:
        return f"Job {job.number} waits: {words(job.reason).cause}"[:width]
    ended, total = job.counts.ended, job.counts.total or 1
    bar = ("#" * (_BAR_WIDTH * ended // total)).ljust(_BAR_WIDTH, ".")
    elapsed = format_duration(max(0, now - job.started_at) if job.started_at else 0)
    line = (
        f"Job {job.number} [{bar}] {100 * ended // total}% {elapsed} {counts_in_words(job.counts)}"
    )
    return line[:width]
