"""What pbs_mom knows about a series: the members that have ended, and which it has reported."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from torsion.protocol.mom import EndedMember, SeriesProgress


@dataclass
class TrackedSeries:
    first: int
    may_follow: int  # as in SeriesProgress
    in_doubt: int = 0  # how many may have started unrecorded, once its supervisor has died
    ended: list[EndedMember] = field(default_factory=list)
    _reported: int = 0

    @property
    def current(self) -> int:
        return self.ended[-1].following if self.ended else self.first

    def has_started(self, member: int) -> bool:
        return member == self.current or any(each.member == member for each in self.ended)

    def add(self, ended: Iterable[EndedMember]) -> list[EndedMember]:
        """Returns those that are new."""
        current = self.current
        new = [each for each in ended if each.member >= current]
        self.ended += new
        return new

    def summary(self) -> SeriesProgress:
        """For a heartbeat. If the server has missed some ends, it asks for them."""
        return SeriesProgress(self.first, self.may_follow)

    def take_unreported(self) -> SeriesProgress:
        new, self._reported = self.ended[self._reported :], len(self.ended)
        return SeriesProgress(self.first, self.may_follow, tuple(new))

    def repeat(self, member: int) -> SeriesProgress:
        self._reported = len(self.ended)
        ended = tuple(each for each in self.ended if each.member >= member)
        return SeriesProgress(self.first, self.may_follow, ended, is_repeat=True)
