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
    first: int  # the member that it began with, by whose run the node knows it
    members: Ranges  # those that may follow the run that has it, with the same attempt
    began_at: float
    seconds: float  # for which the node may start members
    report_seconds: float  # between the node's reports
    eligible_at: float  # its job's, from which the scheduler works out its members' priority
    reserved: int = 0  # of the account's budget for each member, which is part of the run's charge
    recalled: bool = False  # The node has been told to start no more.
    spares_started: bool = False  # Its members were cancelled gracefully, so none is to be killed.

    @property
    def is_open(self) -> bool:
        return bool(self.members) and not self.recalled
