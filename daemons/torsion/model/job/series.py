"""A series: short members that a node runs one after another in the slots of one run.

The node needs no order for any but the first, and reports many ends at once. To the server and the
scheduler a series is a single run, which passes from member to member as the reports arrive.
"""

from torsion.model.job.ranges import Ranges
from torsion.model.record import Record

MAX_SERIES_MEMBERS = 256
# A node starts no member later than this after its order. It is less than the silence after which
# a node counts as down, so a node that is cut off stops before its members are given to others.
MAX_SERIES_SECONDS = 24.0


class Series(Record, frozen=True):
    first: int  # The member that it began with. The node knows it by that member's run.
    members: Ranges  # Those that may follow the current member. All have the same attempt.
    began_at: float
    seconds: float  # For how long the node may start members.
    report_seconds: float  # The time between the node's reports.
    eligible_at: float  # Its job's, from which the scheduler works out its members' priority.
    reserved: int = 0  # The budget for each member. The run's charge includes it.
    recalled: bool = False  # The node has been told to start no more.
    cancelled_gracefully: bool = False  # A member that has started may then run to its end.

    @property
    def is_open(self) -> bool:
        return bool(self.members) and not self.recalled
