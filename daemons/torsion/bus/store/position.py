"""Which commits a copy of the store holds. This does no I/O.

Commits are numbered from 1. Two copies may give one number to different commits, if a primary made
some that no replica took. So a commit is identified by its number and the epoch that made it. Two
copies that share a commit also share all earlier ones.
"""

from bisect import bisect_right
from operator import attrgetter
from typing import NamedTuple

_EPOCHS_KEPT = 200
_first_commit = attrgetter("first_commit")


class Epoch(NamedTuple):
    number: int
    nonce: int  # This is random, since two primaries may choose the same number.
    first_commit: int


class Position(NamedTuple):
    epochs: tuple[Epoch, ...] = ()  # the latest ones, oldest first
    commit: int = 0  # the last one
    confirmed: int = 0  # the last one that was known to be on two disks when `commit` was made
    forced: int = 0  # the last epoch in which an operator chose this copy over a missing one
    restored: int = 0  # the last epoch that allowed for lost commits, as after a restore
    # The first release numbered no commits. If it wrote last, this is its epoch and its last event.
    unnumbered: tuple[int, int] | None = None

    @property
    def empty(self) -> bool:
        return not (self.epochs or self.unnumbered)

    @property
    def epoch(self) -> int:
        if self.unnumbered:
            return self.unnumbered[0]
        return self.epochs[-1].number if self.epochs else 0

    @property
    def awaits_restore(self) -> bool:
        """Whether an operator chose this copy, and no server has yet allowed for what it lacks."""
        return self.forced > self.restored

    def epoch_of(self, commit: int) -> Epoch | None:
        """Returns None for a commit that is older than the epochs that are kept."""
        later = bisect_right(self.epochs, commit, key=_first_commit)
        return self.epochs[later - 1] if later else None

    def shares(self, other: "Position", commit: int) -> bool:
        """Whether both copies hold the same commit under this number."""
        if commit > self.commit or commit > other.commit:
            return False
        own, theirs = self.epoch_of(commit), other.epoch_of(commit)
        return own == theirs or own is None or theirs is None

    def last_shared(self, other: "Position") -> int:
        """Returns the number of the last commit that both copies hold."""
        commit = min(self.commit, other.commit)
        while not self.shares(other, commit):
            epochs = self.epoch_of(commit), other.epoch_of(commit)
            commit = max(epoch.first_commit for epoch in epochs if epoch) - 1
        return commit

    def in_new_epoch(self, at_least: int, nonce: int) -> "Position":
        """Returns the position after the empty commit with which an epoch begins."""
        epoch = Epoch(max(self.epoch + 1, at_least), nonce, self.commit + 1)
        # The epoch of the last confirmed commit is kept, however many have followed it.
        of_confirmed = bisect_right(self.epochs, self.confirmed, key=_first_commit) - 1
        dropped = max(0, min(len(self.epochs) + 1 - _EPOCHS_KEPT, of_confirmed))
        return self._replace(
            epochs=(*self.epochs[dropped:], epoch),
            commit=epoch.first_commit,
            restored=self.epoch + 1 if self.unnumbered else self.restored,
            unnumbered=None,
        )
