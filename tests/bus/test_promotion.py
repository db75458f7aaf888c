"""The rule for following, in the cases that are too rare for the simulation's default seeds."""

import pytest

from torsion.bus.failover.operations import forced
from torsion.bus.failover.promotion import (
    Action,
    RedisReport,
    decide,
    has_diverged,
    may_follow,
    needed_heads,
)
from torsion.bus.store.position import Position

EMPTY = Position()
COMMON = EMPTY.in_new_epoch(1000, nonce=1)._replace(commit=10, confirmed=9)
# The old primary's last commit, which a replica may or may not have taken.
LAST = COMMON._replace(commit=11, confirmed=10)
OPENED = COMMON.in_new_epoch(2000, nonce=2)
SERVED = OPENED._replace(commit=12, confirmed=11)


@pytest.mark.parametrize(
    ("third", "allowed"), [(None, False), (EMPTY, False), (LAST, False), (COMMON, True)]
)
def test_a_commit_in_doubt_is_dropped_only_if_the_third_head_shows_that_it_lacks_it(third, allowed):
    assert may_follow(LAST, OPENED, third) is allowed


def test_a_confirmed_commit_proves_that_its_rival_was_never_confirmed():
    assert may_follow(LAST, SERVED, None)
    assert not may_follow(SERVED, LAST._replace(commit=500), None)


def test_two_heads_in_doubt_name_the_third():
    reports = {"a": RedisReport(LAST), "b": RedisReport(OPENED)}
    assert needed_heads(reports, "abc") == ["c"]
    assert {decide(own, reports, "a").action for own in "ab"} == {Action.NONE}


def test_a_head_is_not_overwritten_by_two_that_have_served_from_a_snapshot():
    later = COMMON._replace(commit=40, confirmed=39)
    from_snapshot = SERVED._replace(commit=900, confirmed=899)
    reports = {
        "a": RedisReport(from_snapshot),
        "b": RedisReport(later),
        "c": RedisReport(from_snapshot, "a", linked=True),
    }
    assert {decide(own, reports, "a").action for own in "abc"} == {Action.NONE}
    assert [has_diverged(reports, own) for own in "abc"] == [False, True, False]


def test_the_previous_releases_stores_are_ordered_by_their_epoch_and_last_event():
    behind, ahead = Position(unnumbered=(1000, 5)), Position(unnumbered=(1000, 6))
    assert (may_follow(behind, ahead, None), may_follow(ahead, behind, None)) == (True, False)
    rolled_back = SERVED._replace(unnumbered=(3000, 7))
    assert may_follow(SERVED, rolled_back, None)
    assert not may_follow(rolled_back, SERVED, None)


def test_a_primary_that_thaws_after_a_force_and_begins_an_epoch_alone_is_still_overruled():
    chosen = forced(COMMON, 5000)
    thawed = SERVED.in_new_epoch(6000, nonce=3)
    assert may_follow(thawed, chosen, None)
    assert not may_follow(thawed._replace(commit=14, confirmed=13), chosen, None)
