"""Reads the accounting logs of Torsion, Torque and PBS Pro."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torsion.formats.torque.config_text import excerpt
from torsion.model.errors import Code, Refused

_RECORD = re.compile(r"([0-9]{2}/[0-9]{2}/[0-9]{4} [0-9:.]{8,15});([A-Za-z]);([^;]*);(.*)")
# Torque quotes nothing, so a value with blanks ends only where the next name begins.
_FIELD = re.compile(r'([A-Za-z_][\w.:-]*)=(?:"([^"]*)"(?= |$)|(.*?)(?= +[A-Za-z_][\w.:-]*=|$))')
_SLOTS = re.compile(r"([0-9]{1,6})(?:-([0-9]{1,6})|\*([0-9]{1,6}))?")


class AccountingRecord(NamedTuple):
    stamp: str  # MM/DD/YYYY HH:MM:SS, in the server's time zone
    kind: str  # Q queued, S started, E ended, D deleted, A aborted, R rerun, ...
    job_id: str
    fields: dict[str, str]  # every one, as written
    text: str  # the same, unparsed: some records hold prose
    source: str  # file:line

    @property
    def ends_a_run(self) -> bool:
        """PBS Pro also ends an array with a record of its own, besides those of its members."""
        return self.kind == "E" and "[]" not in self.job_id

    @property
    def run(self) -> tuple[str, ...]:
        """Identifies the run, so that a second copy of a record can be recognised."""
        return self.job_id, self.fields.get("start", ""), self.fields.get("start_count", "")

    def each(self, name: str) -> dict[str, str]:
        """The fields `name.x`, by x: for Resource_List and resources_used."""
        prefix = f"{name}."
        return {k[len(prefix) :]: v for k, v in self.fields.items() if k.startswith(prefix)}


def is_record(line: str) -> bool:
    return _RECORD.match(line.strip()) is not None


def read_accounting(
    lines: Iterable[str], source: str, damaged: list[str] | None = None
) -> Iterator[AccountingRecord]:
    """Raises Refused at a line that is no record, unless `damaged` is there to list it."""
    for number, line in enumerate(lines, 1):
        if record := _RECORD.fullmatch(line.strip()):
            fields = {m[1]: m[2] or m[3] or "" for m in _FIELD.finditer(record[4])}
            stamp, kind, job_id, text = record.groups()
            yield AccountingRecord(stamp, kind, job_id, fields, text, f"{source}:{number}")
        elif line.strip() and damaged is not None:
            damaged.append(f"{source}:{number}")
        elif line.strip():
            detail = f"{excerpt(line.strip())} is not `MM/DD/YYYY HH:MM:SS;type;job;fields`"
            raise Refused(Code.INVALID_REQUEST, f"{source}:{number}: {detail}")


def slots_by_host(exec_host: str) -> dict[str, set[int]]:
    """Parses `n1/0+n1/1`, `n1/0-3,6` or `n1/0*4`. Raises ValueError."""
    hosts: dict[str, set[int]] = {}
    for part in exec_host.split("+"):
        host, _, numbers = part.partition("/")
        slots = hosts.setdefault(host, set())
        for item in (numbers or "0").split(","):
            if not host or not (match := _SLOTS.fullmatch(item)):
                raise ValueError(f"{excerpt(part)} is not a host and its slots")
            if match[3]:  # PBS Pro gives a count, and no slot numbers
                slots.update(range(len(slots), len(slots) + int(match[3])))
            else:
                slots.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return hosts
