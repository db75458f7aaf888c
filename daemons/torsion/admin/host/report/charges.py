"""Reads what one finished run used from its E or R record in the accounting file."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from torsion.formats.torque.accounting_reader import AccountingRecord, slots_by_host
from torsion.formats.torque.config_text import excerpt
from torsion.model.errors import Refused
from torsion.model.resources.parsing import parse_request
from torsion.model.units import parse_duration, parse_size

KINDS = ("user", "group", "account", "queue")


class Charge(NamedTuple):
    names: dict[str, str]  # by kind; empty where the job has none
    ended_at: int
    failed: bool
    wait: int
    walltime: int
    slots: int
    gpus: int
    cput: int | None
    memory_used: int | None
    memory_asked: int  # 0 if it asked for none
    cost: int | None  # the slot-seconds that its account was charged, if that has a balance
    requeued: bool  # such a run counts only with its cost


def charge_of(record: AccountingRecord) -> Charge:
    """Raises ValueError, whose message completes "left out, since"."""
    fields = record.fields

    def optional(name: str, parse: Callable[[str], int]) -> int | None:
        try:
            return parse(fields[name]) if name in fields else None
        except ValueError:
            raise ValueError(f"{name} cannot be read") from None

    def required(name: str, parse: Callable[[str], int]) -> int:
        if (value := optional(name, parse)) is None:
            raise ValueError(f"{name} is missing")
        return value

    start, end = required("start", _whole), required("end", _whole)
    if not 0 < start <= end:
        raise ValueError("start is 0 or after end")
    if not fields.get("user"):
        raise ValueError("user is missing")
    # Time spent held or waiting for another job is not the cluster's doing.
    since = optional("etime", _whole) or optional("qtime", _whole) or required("ctime", _whole)
    slots = optional("total_execution_slots", _whole) or required("exec_host", _slots)
    walltime = optional("resources_used.walltime", parse_duration)
    gpus = optional("exec_gpus", _gpus) or optional("Resource_List.ngpus", _whole)
    return Charge(
        names={kind: fields.get(kind, "") for kind in KINDS},
        ended_at=end,
        failed=fields.get("Exit_status", "0") != "0",
        wait=max(0, start - since),
        walltime=end - start if walltime is None else walltime,
        slots=slots,
        gpus=gpus or 0,
        cput=optional("resources_used.cput", parse_duration),
        memory_used=optional("resources_used.mem", parse_size),
        memory_asked=_memory_asked(record.each("Resource_List"), slots),
        cost=required("cost", _whole) if "charged_to" in fields else None,
        requeued=record.kind == "R",
    )


def _whole(text: str) -> int:
    if not re.fullmatch("[0-9]{1,12}", text):
        raise ValueError(f"{excerpt(text)} is not a whole number")
    return int(text)


def _slots(exec_host: str) -> int:
    return sum(map(len, slots_by_host(exec_host).values()))


def _gpus(exec_gpus: str) -> int:
    return _slots(exec_gpus.replace("-gpu/", "/")) if exec_gpus else 0


def _memory_asked(resources: dict[str, str], slots: int) -> int:
    """Reads only what bears on memory, since another system's jobs have resources of its own."""
    with suppress(ValueError, Refused):
        for name in ("select", "nodes"):
            if "mem=" in resources.get(name, "") and "mem" not in resources:
                return parse_request({name: resources[name]}).memory
        total, per_slot = (parse_size(resources.get(name, "0")) for name in ("mem", "pmem"))
        return total or slots * per_slot
    return 0
