import inspect
from statistics import median

import pytest

from tests.simulation.checker import BrokenPromise
from tests.simulation.cluster import Cluster
from tests.simulation.sabotage import break_code
from torsion.mom.state_machine import MomState
from torsion.server import router
from torsion.server.core import timers
from torsion.server.core.jobs import transitions
from torsion.server.core.nodes import heartbeats
from torsion.server.core.run import (
    budgets,
    obits,
    preemption,
    recall,
    series,
    series_reports,
    start,
    usage,
)
from torsion.server.core.state import ServerState

# A function, a piece of it, what to put there, and the promise that must then be found broken.
SABOTAGE = [
    (timers._archive, "state.write(Archive(job))", "", "no job vanishes"),
    (router._on_request, "key in state.receipts", "False", "a request makes one job"),
    (ServerState._unpack, "self.write(write)", "pass", "has its script"),
    (start._allocate, " if slot not in used_slots", "", "no slot or GPU is given twice: .*slot"),
    (start._allocate, " if gpu not in used_gpus", "", "no slot or GPU is given twice: .*GPU"),
    (obits._conditions, "(sent and obit.kind is EndKind.LOST)", "False", "-r n starts once"),
    (transitions.cancel_waiting, "in job.tasks:", "in ():", "a deleted job never starts"),
    (heartbeats.on_heartbeat, "start.repeat_start(state, run, part)", "pass", "every job ends"),
    (usage.settle, "state.put(row)", "pass", "balances agree with the records"),
    (preemption._give_notice, "elif job.spec.rerunnable:", "elif True:", "never requeued"),
    (budgets.may_start, "return left is None or", "return True or", "no start overdraws"),
    (recall.after_change, "if every or gone else", "if False else", "is recalled"),
    (series.take_back, "transitions.with_attempt(task, freed)", "task", "a run starts once"),
    (
        series_reports._finish_one,
        "was_deleted or job.stopped",
        "False",
        "is killed",
    ),
    (
        start.on_part_up,
        "advance_part(part, PartEvent.COME_UP)",
        "replace(part, state=PartState.UNSENT)",
        "in the tables",
    ),
    (
        MomState._on_order,
        "(order.epoch, order.serial) <= self.last_order",
        "False",
        "once|not to have",
    ),
]


def test_the_promises_hold_through_faults():
    clusters = [Cluster(seed).run() for seed in range(4)]

    assert all(len(each.checker.begun) > 50 for each in clusters)
    assert all(each.world.faults.total() > 40 for each in clusters)
    # Any change of timing gives a seed another course, so these need only happen in most.
    assert median(each.budget_checker.charged["chem"] for each in clusters) > 0
    assert median(len(each.preemption_checker.victims) for each in clusters) > 0
    assert median(each.checker.times_packed for each in clusters) > 20
    assert median(each.series_checker.followers for each in clusters) > 0


def test_the_promises_hold_for_the_long_series_of_a_loaded_server(monkeypatch):
    monkeypatch.setattr(series, "_SERIES_A_SECOND", 0.001)
    monkeypatch.setattr(series, "_REPORTS_A_SECOND", 0.001)

    assert sum(Cluster(seed).run().series_checker.followers for seed in range(2)) > 10


def test_a_seed_always_gives_the_same_simulation():
    first, second = Cluster(4).run(), Cluster(4).run()

    assert first.world.steps == second.world.steps
    assert first.store.rows == second.store.rows
    assert first.store.history == second.store.history


@pytest.mark.parametrize(("function", "old"), [each[:2] for each in SABOTAGE])
def test_each_piece_of_code_that_is_to_be_broken_still_exists(function, old):
    """This is quick, so a rename that outdates the slow tests below is noticed at once."""
    assert inspect.getsource(function).count(old) == 1


@pytest.mark.parametrize(
    ("function", "old", "new", "promise"),
    [SABOTAGE[0], *(pytest.param(*each, marks=pytest.mark.slow) for each in SABOTAGE[1:])],
)
def test_code_that_is_broken_on_purpose_is_caught(monkeypatch, function, old, new, promise):
    break_code(monkeypatch, function, old, new)

    with pytest.raises(BrokenPromise, match=promise):
        any(not Cluster(seed).run() for seed in range(60))
