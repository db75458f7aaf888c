"""A sweep's values, and what they do to a `*`."""

import re

from torsion.model.record import Record
from torsion.model.text import one_line

MAX_SWEEP_SIZE = 1_000_000
_LAST_VALUE = 999_999_999
_RANGE = re.compile(r"(?:([0-9]{1,18})\s*-\s*)?([0-9]{1,18})(?:\s*:\s*(-?[0-9]{1,18}))?")
_STARS = re.compile(r"\^\*|\*+")


class Sweep(Record, frozen=True):
    """From `start` to `end` inclusive. Subtask 1 has the value `start`."""

    start: int
    end: int
    step: int = 1

    @staticmethod
    def parse(text: str) -> "Sweep":
        """`[START-]END[:STEP]`, where START and STEP default to 1. Raises ValueError."""
        match = _RANGE.fullmatch(text.strip())
        if not match:
            raise ValueError(
                f"'{one_line(text[:60])}' is not a range of whole numbers from 0 up; "
                "write START-END or START-END:STEP, such as 0-9"
            )
        if not match[1] and not int(match[2]):
            raise ValueError("a range with no start counts from 1; for the value 0, write 0-0")
        sweep = Sweep(int(match[1] or 1), int(match[2]), int(match[3] or 1))
        sweep.check()
        return sweep

    def check(self) -> None:
        """Raises ValueError."""
        if self.step < 1:
            raise ValueError(f"the range {self} has the step {self.step}; make it 1 or more")
        if min(self.start, self.end) < 0 or max(self.start, self.end) > _LAST_VALUE:
            raise ValueError(f"the range {self} must lie within 0-{_LAST_VALUE}")
        if self.end < self.start:
            turned = Sweep(self.end, self.start, self.step)
            raise ValueError(f"the range {self} runs backwards; write {turned}")
        if self.size > MAX_SWEEP_SIZE:
            raise ValueError(
                f"the range {self} has {self.size:,} values, and the limit is {MAX_SWEEP_SIZE:,}; "
                "split it into several tasks"
            )

    def __str__(self) -> str:
        return f"{self.start}-{self.end}" + (f":{self.step}" if self.step != 1 else "")

    @property
    def size(self) -> int:
        return (self.end - self.start) // self.step + 1

    def value(self, sub: int) -> int:
        return self.start + (sub - 1) * self.step


def expand(template: str, value: int) -> str:
    """A run of n stars is the value, filled with zeros to at least n digits. `^*` is a star."""
    return _STARS.sub(lambda run: "*" if run[0] == "^*" else f"{value:0{len(run[0])}d}", template)
