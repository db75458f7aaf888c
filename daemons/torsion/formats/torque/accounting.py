"""Writes Torque's accounting records."""

import time
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby
from operator import attrgetter

from torsion.model.job.job import Job
from torsion.model.job.naming import job_name_of
from torsion.model.job.run import Run, Usage
from torsion.model.sharing.run_charge import RunCharge
from torsion.model.units import format_duration
from torsion.protocol.store.commits import Accounted

GAP_NOTE = "accounting-gap"  # This file in server_priv says that the head has missed records.
_DAY = "%Y%m%d"


def fields(values: dict[str, object]) -> str:
    return _joined([f"{name}={value}" for name, value in values.items()])


def _joined(pairs: list[str]) -> str:
    text = " ".join(pairs)
    is_plain = text.count(" ") < len(pairs) and ";" not in text
    return text if is_plain else " ".join(map(_escaped, pairs))


def _escaped(text: str) -> str:
    """Records have no quoting, so a value may hold neither of their separators."""
    return text.replace(" ", "_").replace(";", "_")


class RunRecords:
    """The text of a run's records. What the members of a series share is put into words once."""

    def __init__(self, job: Job, run: Run) -> None:
        spec = job.spec
        owner = [f"user={job.owner.user}", f"group={job.group}"]
        if spec.account:
            owner.append(f"account={spec.account}")
        if spec.project:
            owner.append(f"project={spec.project}")
        where = [f"owner={job.owner.user}@{job.submit_host}", f"exec_host={run.exec_host}"]
        if gpus := run.exec_gpus:
            where.append(f"exec_gpus={gpus}")
        where += [f"Resource_List.{name}={value}" for name, value in spec.resources.items()]
        self._job, self._owner, self._where = job, _joined(owner), _joined(where)
        self._times = (
            f"queue={_escaped(job.queue)} ctime={int(job.created_at)} qtime={int(job.queued_at)} "
            f"etime={int(job.eligible_at or run.started_at)} start_count={run.id.attempt}"
        )
        self._size = f"total_execution_slots={run.slots} unique_node_count={len(run.parts)}"

    def started(self, member: int, at: float) -> str:
        name = _escaped(job_name_of(self._job, member))
        return f"{self._owner} jobname={name} {self._times} start={int(at)} {self._where} "

    def ended(self, session: int, at: float, outcome: str, charge: RunCharge | None) -> str:
        """What an E record has after the text of `started`. `outcome` is from `outcome_of`."""
        text = f"session={session} {self._size} end={int(at)} {outcome}"
        return f"{text} {fields(_charge(charge))}" if charge else text


def started(job: Job, run: Run) -> str:
    return RunRecords(job, run).started(run.id.member, run.started_at)


def ended(job: Job, run: Run, exit_status: int) -> str:
    records, outcome = RunRecords(job, run), outcome_of(exit_status, run.usage)
    opening = records.started(run.id.member, run.started_at)
    return opening + records.ended(run.session, run.ended_at, outcome, run.charge)


def outcome_of(exit_status: int, usage: Usage) -> str:
    return f"Exit_status={exit_status} {_used(usage)}"


def requeued(job: Job, run: Run) -> str:
    """Torque's R record is empty. Here it has the figures of a run that is charged for."""
    if not run.charge:
        return ""
    cost = fields(_charge(run.charge))
    return f"{started(job, run)}end={int(run.ended_at)} {_used(run.usage)} {cost}"


def _charge(charge: RunCharge) -> dict[str, object]:
    rate = f"{charge.rate:.6f}".rstrip("0").rstrip(".")
    values: dict[str, object] = {"cost_rate": rate, "cost": charge.charged}
    return values | ({"charged_to": charge.account} if charge.account else {})


def _used(usage: Usage) -> str:
    text = (
        f"resources_used.cput={round(usage.cput)} resources_used.energy_used=0 "
        f"resources_used.mem={usage.mem // 1024}kb resources_used.vmem={usage.vmem // 1024}kb "
        f"resources_used.walltime={format_duration(usage.walltime)}"
    )
    if usage.gput is None and not usage.gpu_mem:
        return text
    return " ".join([text, *(f"{name}={value}" for name, value in gpus_used(usage).items())])


def gpus_used(usage: Usage) -> dict[str, str]:
    """Only what was measured is given, so that a missing figure is not taken for an idle GPU."""
    values = {} if usage.gput is None else {"resources_used.gput": format_duration(usage.gput)}
    if usage.gpu_mem:
        values["resources_used.gpu_mem"] = f"{usage.gpu_mem // 1024}kb"
    return values


def day_of(record: Accounted) -> str:
    """The name of the file that the record belongs in."""
    return _local(_DAY, int(record.at))


def lines_of_day(records: Iterable[Accounted], day: str) -> list[str]:
    """The lines of the records that come before the first of another day."""
    lines: list[str] = []
    for at, together in groupby(records, key=attrgetter("at")):
        if _local(_DAY, int(at)) != day:
            break
        stamp = _local("%m/%d/%Y %H:%M:%S", int(at))
        lines += [f"{stamp};{record.text}\n" for record in together]
    return lines


@lru_cache(maxsize=4)
def _local(layout: str, second: int) -> str:
    return time.strftime(layout, time.localtime(second))
