import inspect

import pytest

from tests.simulation.checker import BrokenPromise
from tests.simulation.heads.cluster import Heads
from tests.simulation.heads.redis import PORT
from tests.simulation.sabotage import break_code
from torsion.bus.failover import promotion, roles
from torsion.bus.failover.promotion import Action
from torsion.bus.store.commit_marks import Mark
from torsion.bus.store.position import Position

LOSS = "no acknowledged commit is overwritten|every commit that a disk has"
# A function, a piece of it, what to put there, and the promise that must then be found broken.
SABOTAGE = [
    (promotion.may_follow, "third is not None and _has_all_of(primary, third)", "True", LOSS),
    (
        promotion._has_all_of,
        "primary.shares(other, other.commit)",
        "primary.commit >= other.commit",
        LOSS,
    ),
    (promotion._has_all_of, " and not primary.shares(other, primary.confirmed)", "", LOSS),
    (promotion.overrules, "primary.forced > max(", "0 > max(", "operator says so|sound heads"),
    (promotion.choose_primary, "primary = address", "pass", "heads.* serve|no operator"),
    (roles.follow, "not may_follow(position, theirs.position, third)", "False", LOSS),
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


def a_replica_serves_and_its_old_primary_returns(heads, a, b):
    """A's manager stays dead, so A goes on as a primary with the login that it gave to B."""
    a.manager, b.manager = None, None
    a.cut(*a.others)
    b.redis.execute(("REPLICAOF", "NO", "ONE"))
    b.view = b.view[0] + 1, b.name
    heads.pass_time(15)
    assert b.redis.server
    for head in heads.heads.values():
        head.cut_from.clear()


def sentinel_points_a_new_primary_at_its_old_one(heads, a, b):
    a_replica_serves_and_its_old_primary_returns(heads, a, b)
    b.redis.execute(("REPLICAOF", a.name, PORT))


def a_manager_stalls_before_its_last_step_while_its_redis_serves(heads, a, b):
    manager, stalled = b.manager, []
    b.after = lambda _, *step: stalled.append(step)
    manager.act(Action.FOLLOW, a.name, b.reports())
    earlier = a.redis.logins[f"replica:{b.name}"]
    while a.redis.logins[f"replica:{b.name}"] == earlier:
        action, work = stalled.pop()
        action(work)
    del b.after
    a_replica_serves_and_its_old_primary_returns(heads, a, b)
    b.manager = manager
    action, work = stalled.pop()
    action(work)


@pytest.mark.parametrize(
    ("race", "old", "new"),
    [
        (sentinel_points_a_new_primary_at_its_old_one, "[primary], _DROP_LOGIN,", "[primary],"),
        (
            a_manager_stalls_before_its_last_step_while_its_redis_serves,
            "transaction_at(\n        connection,\n        position,",
            "transaction(connection,",
        ),
    ],
    ids=["late command", "late manager"],
)
def test_a_race_that_is_too_rare_for_a_search_loses_commits_only_in_broken_code(
    monkeypatch, race, old, new
):
    def run():
        heads = Heads(0)
        heads.await_health()
        a, b, _ = sorted(heads.heads.values(), key=lambda head: head.redis.follows)
        race(heads, a, b)
        heads.pass_time(5)
        heads.await_health()

    run()
    break_code(monkeypatch, roles.follow, old, new)
    with pytest.raises(BrokenPromise, match=LOSS):
        run()
