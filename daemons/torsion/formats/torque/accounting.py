"""Writes Torque's accounting records."""

import time
from functools import lru_cache

from torsion.model.job.job import Job
from torsion.model.job.naming import job_name_of
from torsion.model.job.run import Run, Usage
from torsion.model.units import format_duration
from torsion.protocol.store.commits import Accounted

GAP_NOTE = "accounting-gap"  # This file in server_priv says that the head has missed records.


def fields(values: dict[str, object]) -> str:
    """Records have no quoting, so a value may hold neither of their separators."""
    pairs = [f"{name}={value}".replace(" ", "_") for name, value in values.items()]
    return " ".join(pairs).replace(";", "_")


def started(job: Job, run: Run) -> str:
    spec = job.spec
    values: dict[str, object] = {"user": job.owner.user, "group": job.group}
    if spec.account:
        values["account"] = spec.account
    if spec.project:
        values["project"] = spec.project
    values |= {
        "jobname": job_name_of(job, run.id.member),
        "queue": job.queue,
        "ctime": int(job.created_at),
        "qtime": int(job.queued_at),
        "etime": int(job.eligible_at or run.started_at),
        "start_count": run.id.attempt,
        "start": int(run.started_at),
        "owner": f"{job.owner.user}@{job.submit_host}",
        "exec_host": run.exec_host,
    }
    if run.exec_gpus:
        values["exec_gpus"] = run.exec_gpus
    values |= {f"Resource_List.{name}": value for name, value in spec.resources.items()}
    return fields(values) + " "


def ended(job: Job, run: Run, exit_status: int) -> str:
    values: dict[str, object] = {
        "session": run.session,
        "total_execution_slots": run.slots,
        "unique_node_count": len(run.parts),
        "end": int(run.ended_at),
        "Exit_status": exit_status,
    }
    return started(job, run) + fields(values | used(run.usage) | _charge(run))


def requeued(job: Job, run: Run) -> str:
    """Torque's R record is empty. Here it has the figures of a run that is charged for."""
    if not run.charge:
        return ""
    return started(job, run) + fields({"end": int(run.ended_at)} | used(run.usage) | _charge(run))


def _charge(run: Run) -> dict[str, object]:
    if not run.charge:
        return {}
    rate = f"{run.charge.rate:.6f}".rstrip("0").rstrip(".")
    values: dict[str, object] = {"cost_rate": rate, "cost": run.charge.charged}
    return values | ({"charged_to": run.charge.account} if run.charge.account else {})


def used(usage: Usage) -> dict[str, object]:
    return {
        "resources_used.cput": round(usage.cput),
        "resources_used.energy_used": 0,
        "resources_used.mem": f"{usage.mem // 1024}kb",
        "resources_used.vmem": f"{usage.vmem // 1024}kb",
        "resources_used.walltime": format_duration(usage.walltime),
    } | gpus_used(usage)


def gpus_used(usage: Usage) -> dict[str, str]:
    """Only what was measured is given, so that a missing figure is not taken for an idle GPU."""
    values = {} if usage.gput is None else {"resources_used.gput": format_duration(usage.gput)}
    if usage.gpu_mem:
        values["resources_used.gpu_mem"] = f"{usage.gpu_mem // 1024}kb"
    return values


def day_of(record: Accounted) -> str:
    """The name of the file that the record belongs in."""
    return _local("%Y%m%d", int(record.at))


def line(record: Accounted) -> bytes:
    return f"{_local('%m/%d/%Y %H:%M:%S', int(record.at))};{record.text}\n".encode()


@lru_cache(maxsize=4)
def _local(layout: str, second: int) -> str:
    return time.strftime(layout, time.localtime(second))
