"""The view of a waiting job that a listing of a long queue uses, since it is cheap to make."""

# Plain attributes take the place of the base class's properties, which are slower to read.
# mypy: disable-error-code="misc"

from torsion.formats.slurm.listings import states
from torsion.formats.slurm.listings.job_view import Context, SlurmJob
from torsion.protocol.client.waiting_lines import WaitingLine

BRIEF_FIELDS = frozenset("ACDijlMNPrRtTu")


class BriefView(SlurmJob):
    """It has only what squeue's fields with the letters in `BRIEF_FIELDS` need."""

    __slots__ = ("cpus", "id", "line", "name", "number", "position", "queue", "time_limit", "user")
    members = run = None
    state = states.PENDING
    elapsed, nodelist = 0, ""

    def __init__(self, context: Context, line: WaitingLine) -> None:
        self.context, self.line = context, line
        self.number, self.id = line.number, str(line.number)
        self.name, self.user, self.queue = line.name, line.user, line.queue
        self.cpus, self.time_limit = line.slots, line.walltime
        self.position = (0, 0, line.rank) if line.held else (1, line.priority, -line.rank)
        limit = line.limit
        self.reason = states.why_pending(limit) if limit else states.name_of_wait(line.reason_kind)

    @property
    def may_spread(self) -> bool:
        return self.line.least_hosts != self.line.most_hosts

    @property
    def nodes(self) -> int:
        line = self.line
        if line.least_hosts == line.most_hosts:
            return line.least_hosts
        return self.context.nodes_for(line.slots, line.least_hosts, line.most_hosts)
