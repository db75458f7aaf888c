"""The records of the steps that have ended on this node. Their number is bounded."""

from collections.abc import Iterable

from msgspec.structs import replace

from torsion.model.job.step import OTHER_STEPS, Step, has_own_record


class StepRecords:
    def __init__(self, parts: int) -> None:
        self._parts = parts
        self._ended: dict[int, Step] = {}

    def add(self, step: Step) -> None:
        self._put(self._ended, step)

    def with_running(self, running: Iterable[Step]) -> tuple[Step, ...]:
        records = dict(self._ended)
        for step in running:
            self._put(records, step)
        return tuple(records.values())

    def _put(self, records: dict[int, Step], step: Step) -> None:
        if not has_own_record(step.number, self._parts):
            step = replace(step, number=OTHER_STEPS, name="others", slots=0, gpus=0, end="")
        earlier = records.get(step.number)
        records[step.number] = _one_after_another(earlier, step) if earlier else step


def _one_after_another(first: Step, second: Step) -> Step:
    return replace(
        first,
        ended_at=second.ended_at and first.ended_at and max(first.ended_at, second.ended_at),
        processes=first.processes + second.processes,
        status=max(first.status, second.status),
        end=first.end or second.end,
        cput=round(first.cput + second.cput, 3),
        mem=max(first.mem, second.mem),
    )
