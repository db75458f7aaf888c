"""Job ids as Slurm writes them: `42`, `42_7`, `42_[1-5,9]` and `42.0`."""

import re
from typing import NamedTuple

from torsion.formats.slurm.values import parse_indices
from torsion.model.job.ids import JobRef
from torsion.model.job.naming import MEMBERS_PER_NUMBER
from torsion.model.job.ranges import Ranges

_ID = re.compile(
    r"(?P<number>[0-9]{1,24})"
    r"(?:_(?:(?P<member>[0-9]{1,9})|\[(?P<members>[0-9,:-]+)(?:%[0-9]+)?\]|\*))?"
    r"(?:\.(?P<step>[0-9]{1,9}|batch|extern))?"
)


class JobId(NamedTuple):
    number: int
    members: Ranges | None = None  # None for all of the job
    step: str = ""

    @property
    def member(self) -> int | None:
        """The member, if the id names just one."""
        return self.members.first if self.members and len(self.members) == 1 else None

    @property
    def ref(self) -> JobRef:
        return JobRef(self.number, self.member, self.member is not None)

    def __str__(self) -> str:
        if self.members is None:
            return str(self.number)
        return f"{self.number}_{f'[{self.members}]' if self.member is None else self.member}"


def parse(text: str) -> JobId:
    """Also takes a member's own number, and an id as qsub prints it. Raises ValueError."""
    found = _ID.fullmatch(text.strip())
    if not found:
        if re.match(r"[0-9]+\.[0-9]", text):
            raise ValueError(f"'{text[:60]}' is not a step")
        ref = JobRef.parse(text)
        return JobId(ref.number, None if ref.member is None else _only(ref.member))
    number, step = int(found["number"]), found["step"] or ""
    if indices := found["member"] or found["members"]:
        if number >= MEMBERS_PER_NUMBER:
            raise ValueError(f"'{text[:60]}' names a task of a task")
        return JobId(number, parse_indices(indices), step)
    if number >= MEMBERS_PER_NUMBER:
        number, member = divmod(number, MEMBERS_PER_NUMBER)
        return JobId(number, _only(member), step)
    return JobId(number, None, step)


def _only(member: int) -> Ranges:
    return Ranges(((member, member),))


def split_list(text: str) -> list[str]:
    """Splits at the commas and blanks that are outside brackets."""
    return re.findall(r"(?:[^\s,\[]++|\[[^\]]*+\]?)++", text)
