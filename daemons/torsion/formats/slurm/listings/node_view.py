"""A node as sinfo and scontrol see it."""

from datetime import tzinfo
from functools import cached_property

from torsion.formats.reasons import words
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.values import MEGABYTE
from torsion.protocol.client.replies import NodeRow

# Each state with its short name, in the order in which sinfo lists them.
SHORT_STATES = {
    "down*": "down*", "drained*": "drain*", "draining*": "drng*", "draining": "drng",
    "drained": "drain", "maint": "maint", "reserved": "resv", "mixed": "mix",
    "allocated": "alloc", "idle": "idle",
}  # fmt: skip
_OTHER_STATES = (
    "unknown", "future", "perfctrs", "cloud", "completing", "powering_down", "powered_down",
    "power_down", "powering_up", "fail", "reboot", "planned",
)  # fmt: skip
_FILTERS = (
    "down", "idle", "allocated", "mixed", "drain", "drained", "draining", "drng", "no_respond",
    "reserved", "resv", "maint", *_OTHER_STATES,
)  # fmt: skip


class NodeView:
    def __init__(self, row: NodeRow, zone: tzinfo, reserved_for: str = "") -> None:
        """`reserved_for` is `maint` or `reserved` while a reservation has the node."""
        self.row, self.node, self._zone, self._reserved_for = row, row.node, zone, reserved_for
        self.used_cpus = min(row.node.np, sum(len(job.slots) for job in row.jobs))
        if row.jobs and "job-exclusive" in row.states:
            self.used_cpus = row.node.np
        self.drains = row.node.offline or row.node.fault is not None

    @property
    def load(self) -> str:
        if not self.used_cpus:
            return "idle"
        return "allocated" if self.used_cpus == self.node.np else "mixed"

    @cached_property
    def state(self) -> str:
        if self.drains:
            return ("draining" if self.used_cpus else "drained") + "*" * self.node.down
        if self.node.down:
            return "down*"
        return self._reserved_for if self._reserved_for and not self.used_cpus else self.load

    @property
    def flags(self) -> list[str]:
        flags = ["down" if self.node.down else self.load] + ["drain"] * self.drains
        flags += {"maint": ["maintenance", "reserved"], "reserved": ["reserved"]}.get(
            self._reserved_for, []
        )
        return flags + ["not_responding"] * self.node.down

    @property
    def is_out(self) -> bool:
        return self.drains or self.node.down

    @property
    def reason(self) -> str:
        if not self.is_out:
            return ""
        cause = words(self.row.reason, self._zone).cause if self.row.reason else ""
        return (self.node.offline and self.node.note) or cause or "offline"

    @property
    def megabytes(self) -> int:
        return self.node.memory // MEGABYTE

    @property
    def used_megabytes(self) -> int:
        return sum(job.memory for job in self.row.jobs) // MEGABYTE

    @property
    def free_megabytes(self) -> object:
        kilobytes = self.row.status.get("availmem", "").removesuffix("kb")
        return int(kilobytes) // 1024 if kilobytes.isdigit() else "N/A"

    @property
    def used_gpus(self) -> int:
        return sum(len(job.gpus) for job in self.row.jobs)

    def gres(self, count: int) -> str:
        model = next(iter(self.node.values("gpu_type")), "")
        return f"gpu:{model and model + ':'}{count}" if self.node.gpus else "(null)"

    @property
    def features(self) -> str:
        return ",".join(self.node.properties) or "(null)"

    def is_in(self, state: str) -> bool:
        """`state` is from `parse_node_states`."""
        plain = self.state.rstrip("*")
        aliases = {"drng": "draining", "resv": "reserved", "no_respond": "not_responding"}
        state = aliases.get(state, state)
        return (
            state == plain or state in self.flags or (state == "allocated" and bool(self.used_cpus))
        )


def parse_node_states(text: str) -> list[str]:
    found = []
    for word in filter(None, text.lower().replace("&", ",").split(",")):
        fitting = [state for state in _FILTERS if state.startswith(word.rstrip("*"))]
        if word != "all" and not fitting:
            raise SlurmError(f'Bad state string: "{word[:60]}"', f"use {', '.join(_FILTERS[:12])}")
        found += list(_FILTERS) if word == "all" else fitting[:1]
    return found
