"""A recorded or invented workload, as the simulator replays it."""

from collections import Counter
from dataclasses import dataclass, field

from torsion.model.cluster.node import Node
from torsion.model.record import Record


class Arrival(Record, frozen=True):
    at: float  # when the job became eligible
    runtime: float
    resources: dict[str, str]  # in normal form
    user: str
    group: str = ""
    account: str = ""
    queue: str = "batch"
    project: str = ""


@dataclass
class Workload:
    arrivals: list[Arrival] = field(default_factory=list)
    nodes: dict[str, Node] = field(default_factory=dict)  # as far as the records show them
    # The words that jobs asked of a site's resource, by the resource and the node that they got.
    values: dict[str, dict[str, dict[str, None]]] = field(default_factory=dict)
    notes: Counter[str] = field(default_factory=Counter)  # how many records were left out, by cause
