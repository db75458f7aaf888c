"""What a node remembers of its orders, so that it can help a store that has gone back in time."""

from pathlib import Path

from msgspec.structs import replace

from torsion.bus.store.commit_marks import MarkFile, same_restore
from torsion.model.job.ids import RunId
from torsion.protocol.mom import AckObit, Heartbeat, Launch, Order, StartRun

_HEARTBEATS_WITH_LAUNCHES = 10  # The server may first have to find that an older run is gone.


class NodeMemory:
    def __init__(self, directory: Path) -> None:
        self._mark = MarkFile(directory)
        self._launches: dict[RunId, Launch] = {}
        self._unreported: set[RunId] = set()
        self._heartbeats_left = 0

    def note(self, order: Order) -> None:
        before = self._mark.highest
        self._mark.note(order.commit)
        if before and not same_restore(before, self._mark.highest):
            self._heartbeats_left = _HEARTBEATS_WITH_LAUNCHES
        match order.instruction:
            case StartRun(launch):
                self._launches[launch.run.id] = launch
            case AckObit(run):
                self._launches.pop(run, None)

    def add_to(self, heartbeat: Heartbeat) -> Heartbeat:
        # An order may be newer than the heartbeat, so only a second miss means that it was dropped.
        unreported = self._launches.keys() - {report.run for report in heartbeat.parts}
        for run in unreported & self._unreported:
            del self._launches[run]
        self._unreported = unreported
        launches: tuple[Launch, ...] = ()
        if self._heartbeats_left:
            self._heartbeats_left -= 1
            launches = tuple(each for run, each in self._launches.items() if run not in unreported)
        return replace(heartbeat, commit=self._mark.highest, launches=launches)
