import inspect

import pytest

from tests.simulation.checker import BrokenPromise
from tests.simulation.heads.cluster import Heads
from tests.simulation.sabotage import break_code
from torsion.bus.failover import promotion, roles
from torsion.bus.store.commit_marks import Mark
from torsion.bus.store.position import Position

LOSS = "no acknowledged commit is overwritten|every commit that a disk has"
# A function, a piece of it, what to put there, and the promise that must then be found broken.
SABOTAGE = [
    (promotion.may_follow, "third is not None and _has_all_of(primary, third)", "True", LOSS),
    (promotion.may_follow, "own.last_shared(third) <= own.last_shared(primary)", "True", LOSS),
    (
        promotion._has_all_of,
        "primary.shares(other, other.commit)",
        "primary.commit >= other.commit",
        LOSS,
    ),
    (promotion._has_all_of, " and not primary.shares(other, primary.confirmed)", "", LOSS),
    (promotion.overrules, "primary.forced > other.epoch", "False", "operator says so|sound heads"),
    (promotion.choose_primary, "primary = address", "pass", "heads.* serve|no operator"),
    (roles.follow, "not may_follow(position, theirs.position, third)", "False", LOSS),
    (roles.follow, "connections[primary], _DROP_LOGIN,", "connections[primary],", LOSS),
    (
        roles.follow,
        "transaction_at(\n        connection,\n        position,",
        "transaction(connection,",
        LOSS,
    ),
    (Position.shares, "own == theirs or", "True or", LOSS),
    (Mark.is_missing_from, "epoch[:2] != (self.epoch, self.nonce)", "False", "is noticed"),
]


def search(seeds, **model):
    for seed in range(seeds):
        Heads(seed, **model).run()


@pytest.mark.parametrize("seed", range(5))
def test_no_order_of_faults_loses_a_commit_that_a_disk_still_has(seed):
    heads = Heads(seed).run()

    assert heads.checker.acknowledged > 500
    assert len(heads.orders) > 20


def test_a_seed_always_gives_the_same_faults():
    first, second = Heads(5).run(), Heads(5).run()

    assert (first.world.steps, first.orders) == (second.world.steps, second.orders)


def test_sentinel_alone_loses_commits_with_no_disk_lost():
    with pytest.raises(BrokenPromise, match=LOSS):
        search(20, standing_login=True, faults=("power cut", "freeze", "partition"))


@pytest.mark.slow
def test_commits_are_lost_if_a_replica_counts_before_its_new_log_is_in_force():
    with pytest.raises(BrokenPromise, match=LOSS):
        search(200, trusts_new_logs=True)


@pytest.mark.parametrize(("function", "old"), [each[:2] for each in SABOTAGE])
def test_each_piece_of_code_that_is_to_be_broken_still_exists(function, old):
    assert inspect.getsource(function).count(old) == 1


@pytest.mark.parametrize(
    ("function", "old", "new", "promise"),
    [SABOTAGE[0], *(pytest.param(*each, marks=pytest.mark.slow) for each in SABOTAGE[1:])],
)
def test_code_that_is_broken_on_purpose_is_caught(monkeypatch, function, old, new, promise):
    break_code(monkeypatch, function, old, new)

    with pytest.raises(BrokenPromise, match=promise):
        search(300)
