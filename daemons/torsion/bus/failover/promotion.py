"""Decides which Redis may follow which. This does no I/O, and the simulation runs it too.

A commit is confirmed once it is on two disks, so any two heads between them hold every confirmed
commit. A primary confirms nothing without a replica. Nothing can therefore be lost, whichever Redis
Sentinel promotes, as long as no Redis follows a primary that lacks one of its confirmed commits.
`may_follow` is that rule. The rest of this module only makes the heads agree soon.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from itertools import permutations
from typing import NamedTuple

from torsion.bus.store.position import Position

# Sentinel passes over a replica whose link has been down for ten times `down-after-milliseconds`.
_LONGEST_UNLINKED_SECONDS = 10


class RedisReport(NamedTuple):
    position: Position
    follows: str = ""  # the address of its primary, or nothing if it is a primary itself
    linked: bool = False  # It takes that primary's writes, or is copying its store.
    unlinked_seconds: int = 0
    copying: bool = False  # It says so; see `roles.with_copies`.
    replicas: tuple[str, ...] = ()  # the addresses that it serves as their primary


Reports = Mapping[str, RedisReport]  # by address, for the heads whose Redis answers


class Action(Enum):
    NONE = auto()
    PROMOTE = auto()
    FOLLOW = auto()


class Decision(NamedTuple):
    action: Action
    primary: str  # the address of the Redis that should be the primary, if there is one


def may_follow(own: Position, primary: Position, third: Position | None) -> bool:
    """Whether `own` may be replaced by a copy of `primary`. The third head may be out of reach."""
    if own.empty:
        # This disk may have been one of the two that held a commit, so it proves nothing.
        return primary.awaits_restore or (third is not None and _has_all_of(primary, third))
    if _has_all_of(primary, own):
        return True
    # Each of the two has commits of its own. Those that the third lacks were never confirmed.
    return (
        third is not None
        and not (third.empty or primary.empty or own.unnumbered or primary.unnumbered)
        and own.confirmed <= own.last_shared(primary) < primary.commit
        and own.last_shared(third) <= own.last_shared(primary)
    )


def _has_all_of(primary: Position, other: Position) -> bool:
    """Whether `primary` holds every commit of `other` that may have been confirmed."""
    if other.empty or primary.empty:
        return other.empty
    if overrules(primary, other):
        return True
    if other.unnumbered or primary.unnumbered:
        return (primary.unnumbered or (primary.epoch, 0)) >= (other.unnumbered or (other.epoch, 0))
    # Two commits with one number are never both confirmed. So if the primary has a confirmed
    # commit that the other lacks, then whatever only the other has was never confirmed.
    return primary.shares(other, other.commit) or (
        primary.shares(other, other.confirmed) and not primary.shares(other, primary.confirmed)
    )


def overrules(primary: Position, other: Position) -> bool:
    """Whether an operator chose `primary` after the last epoch in which `other` served.

    A primary that thaws may begin an epoch alone, and that does not count.
    """
    if other.unnumbered:
        return primary.forced > other.epoch
    served = other.epoch_of(other.confirmed)
    return primary.forced > max(other.forced, served.number if served else 0)


def decide(own: str, reports: Reports, named: str) -> Decision:
    """Returns what the head at `own` should do. `named` is the primary that Sentinel names."""
    report, primary = reports[own], choose_primary(reports, named)
    action = Action.NONE
    if not primary:
        if report.follows and report.unlinked_seconds > _LONGEST_UNLINKED_SECONDS:
            action = Action.PROMOTE  # This takes no write, and lets Sentinel choose it again.
    elif primary == own:
        if report.follows:
            action = Action.PROMOTE
    elif not (
        reports[primary].follows or (report.linked and report.follows == primary)
    ) and _can_follow(reports, own, primary):
        action = Action.FOLLOW
    return Decision(action, primary)


def named_primary(choices: Iterable[tuple[int, str]], reports: Reports) -> str:
    """Takes each Sentinel's epoch and primary. Two may name different heads in one epoch."""
    return max(((epoch, each in reports, each) for epoch, each in choices), default=(0, 0, ""))[2]


def choose_primary(reports: Reports, named: str) -> str:
    """Keeps a primary that has a replica, or takes Sentinel's, unless another head has more."""
    primary = working = working_primary(reports)
    if not primary and named in reports:
        followed = reports[named].follows
        primary = followed if followed in reports and not reports[followed].follows else named
    for address, report in reports.items() if primary else ():
        if address == primary or (report.linked and report.follows == primary):
            continue
        own, theirs = report.position, reports[primary].position
        # A primary that has a replica lacks a confirmed commit only if a disk has gone back.
        if working and theirs.shares(own, own.confirmed) and not overrules(own, theirs):
            continue
        if not _can_follow(reports, address, primary) and _can_follow(reports, primary, address):
            primary = address
    return primary


def working_primary(reports: Reports) -> str:
    """Returns the primary that has a replica, if there is one."""
    for report in reports.values():
        if report.linked and report.follows in reports and not reports[report.follows].follows:
            return report.follows
    return ""


def can_serve(reports: Reports) -> bool:
    """Whether two of these heads can prove that they hold every confirmed commit."""
    return bool(working_primary(reports)) or any(
        _can_follow(reports, *pair) for pair in permutations(reports, 2)
    )


def needed_heads(reports: Reports, addresses: Sequence[str]) -> list[str]:
    """Returns the heads that the cluster waits for."""
    return [] if can_serve(reports) else [each for each in addresses if each not in reports]


def has_diverged(reports: Reports, own: str) -> bool:
    """Whether all three heads answer, and still this one and the primary cannot follow each other.

    It takes more than faults, such as a disk that was put back from a snapshot.
    """
    primary = working_primary(reports)
    if len(reports) < 3 or own == primary or reports[own].linked:
        return False
    if not primary:
        return not can_serve(reports)
    return not (_can_follow(reports, own, primary) or _can_follow(reports, primary, own))


def _can_follow(reports: Reports, own: str, primary: str) -> bool:
    third = None
    for address, report in reports.items():
        if address not in (own, primary):
            third = report.position
    return may_follow(reports[own].position, reports[primary].position, third)
