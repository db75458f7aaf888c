"""The steps of a job as Slurm lists them. The script is the step called batch."""

from collections.abc import Iterator
from typing import NamedTuple

from torsion.formats.slurm import hostlists
from torsion.formats.slurm.listings import states
from torsion.formats.slurm.listings.job_view import SlurmJob
from torsion.model.job.step import OTHER_STEPS, Step, StepEnd

_BATCH = -2
_LABELS = {_BATCH: "batch", OTHER_STEPS: "others"}


class StepView(NamedTuple):
    job: SlurmJob
    step: Step

    @property
    def label(self) -> str:
        return _LABELS.get(self.step.number) or str(self.step.number)

    @property
    def id(self) -> str:
        return f"{self.job.id}.{self.label}"

    @property
    def nodelist(self) -> str:
        return hostlists.compress(self.step.nodes)

    @property
    def ended_at(self) -> float:
        return self.step.ended_at or self.job.ended_at

    @property
    def elapsed(self) -> int:
        return max(0, int(self.ended_at or self.job.context.now) - int(self.step.started_at))

    @property
    def state(self) -> str:
        if not self.ended_at:
            return states.RUNNING
        if self.step.end == StepEnd.MEMORY:
            return states.OUT_OF_MEMORY
        if self.step.end or self.step.status > 256 or not self.step.ended_at:
            return states.CANCELLED
        return states.FAILED if self.step.status else states.COMPLETED

    @property
    def exit_code(self) -> tuple[int, int]:
        return states.exit_code(self.state, self.step.status)


def steps_of(job: SlurmJob) -> Iterator[StepView]:
    if not (run := job.run):
        return
    steps, first = run.steps, run.parts[0]
    if job.is_batch:
        status, signal = job.exit_code
        usage = first.usage if job.ended else job.usage
        batch = Step(
            _BATCH,
            "batch",
            run.started_at,
            job.ended_at,
            slots=len(first.slots),
            gpus=len(first.gpus),
            status=256 + signal if signal else status,
            end=StepEnd.MEMORY if job.state == states.OUT_OF_MEMORY else "",
            cput=max(0.0, job.usage.cput - sum(step.cput for step in steps)),
            mem=usage.mem,
            nodes=(first.node,),
        )
        yield StepView(job, batch)
    yield from (StepView(job, step) for step in steps)
