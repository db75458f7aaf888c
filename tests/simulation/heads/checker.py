"""Checks the promise of three heads against what was really acknowledged, and is really on disk."""

from tests.simulation.checker import require
from tests.simulation.heads.redis import EMPTY
from torsion.bus.store.commit_marks import Mark


class Checker:
    def __init__(self, cluster):
        self._cluster = cluster
        self.last = EMPTY  # the last commit that a user was told of
        self.served_at = 0.0
        self.acknowledged = 0
        self.is_one_chain = True  # No commit that was confirmed has been lost or given up.
        self._chosen = EMPTY  # the copy that the operator last chose
        self._mark = None  # as a node keeps it

    def on_overwrite(self, old, new):
        while old.parent and not old.acknowledged:
            old = old.parent
        given_up = new.has(self._chosen) and not old.has(self._chosen)
        require(
            new.has(old) or given_up, "no acknowledged commit is overwritten", old.position.commit
        )

    def must_restore(self, position):
        return position.awaits_restore or (self._mark and self._mark.is_missing_from(position))

    def on_acknowledged(self, commit, carries_jobs):
        disks = [head.disk for head in self._cluster.heads.values()]
        if not commit.has(self.last):
            if self.last.has(commit):
                return  # The news of an earlier commit was late.
            self._check_that_it_was_lost(commit, disks)
        if carries_jobs:
            commit.acknowledged, self.last = True, commit
            self.acknowledged += 1
            self.served_at = self._cluster.world.now
            self._mark = Mark.of(commit.position, commit.position.commit)
        elif self._mark and commit.position.restored <= self._mark.restored:
            noticed = self._mark.is_missing_from(commit.position)
            require(noticed != commit.has(self.last), "a store that went back is noticed", noticed)

    def on_forced(self, chosen):
        """The operator has given up whatever the chosen copy lacks."""
        self._chosen, self.is_one_chain = chosen, False
        for head in self._cluster.heads.values():
            for commit in (self.last, head.disk, head.redis.data if head.redis else EMPTY):
                while not chosen.has(commit):
                    commit.acknowledged, commit = False, commit.parent

    def _check_that_it_was_lost(self, commit, disks):
        lost, self.is_one_chain = self.last, False
        while not commit.has(lost):
            kept = lost.acknowledged and any(disk.has(lost) for disk in disks)
            kept &= lost.has(self._chosen) or not commit.has(self._chosen)
            require(not kept, "the store has every commit that a disk has", lost.position.commit)
            lost = lost.parent
