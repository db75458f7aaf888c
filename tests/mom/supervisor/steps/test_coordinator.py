"""How a run's slots, GPUs and memory are shared out among its steps."""

from collections import Counter
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torsion.model.job.run import Part
from torsion.model.job.step import NUMBERS_PER_PART, OTHER_STEPS, Step, merged
from torsion.mom.supervisor.steps.allocation import Allocation
from torsion.mom.supervisor.steps.coordinator import StepCoordinator, step_numbers
from torsion.mom.supervisor.steps.records import StepRecords
from torsion.protocol.steps import OpenStep, StepOpened, StepRefused, StepRequest, StepWaits

PARTS = (
    Part("a", (4, 5, 6, 7), (2, 3), memory=400, ranks=4),
    Part("b", (0, 1), (0,), memory=200, ranks=2),
)


class Opener:
    def __init__(self, coordinator, only_here=False, **request):
        self.request = StepRequest(**request)
        coordinator.open(self, OpenStep(self.request, only_here=only_here))

    def send(self, message):
        self.answer = message

    @property
    def layout(self):
        return {share.node: share.processes for share in self.answer.shares}


def coordinator():
    return StepCoordinator(Allocation(PARTS), "a", step_numbers(), lambda *_: None)


@pytest.mark.parametrize(
    ("asked", "layout"),
    [
        ({"processes": 5}, {"a": 4, "b": 1}),
        ({"processes": 4, "fewest_nodes": 2}, {"a": 3, "b": 1}),
        ({"processes": 4, "fewest_nodes": 2, "packed": False}, {"a": 2, "b": 2}),
        ({"processes": 6, "fewest_nodes": 2}, {"a": 4, "b": 2}),
        ({"processes": 3, "slots_each": 2}, {"a": 2, "b": 1}),
        ({"processes": 3, "gpus_each": 1}, {"a": 2, "b": 1}),
        ({"processes": 2, "most_per_node": 1}, {"a": 1, "b": 1}),
        ({"processes": 1, "required_nodes": ("b",)}, {"b": 1}),
        ({"processes": 1, "excluded_nodes": ("a",)}, {"b": 1}),
        (
            {"processes": 8, "fewest_nodes": 2, "overcommit": True, "packed": False},
            {"a": 4, "b": 4},
        ),
    ],
)
def test_a_step_is_laid_out_as_it_asks(asked, layout):
    assert Opener(coordinator(), **asked).layout == layout


@pytest.mark.parametrize(
    ("asked", "lacking"),
    [
        ({"processes": 7}, "slots"),
        ({"processes": 5, "most_nodes": 1}, "slots"),
        ({"processes": 3, "fewest_nodes": 3}, "nodes"),
        ({"processes": 1, "required_nodes": ("c",)}, "nodes"),
        ({"processes": 1, "gpus_each": 3}, "gpus"),
        ({"processes": 1, "memory_per_node": 401}, "memory"),
    ],
)
def test_a_step_that_could_never_fit_is_refused_and_does_not_wait(asked, lacking):
    assert Opener(coordinator(), **asked).answer.lacking == lacking


def test_a_waiting_step_starts_when_another_gives_its_gpu_back():
    steps = coordinator()
    *running, last = (Opener(steps, processes=1, gpus_each=1) for _ in range(4))
    assert [each.answer.shares[0].gpus for each in running] == [(2,), (3,), (0,)]
    assert last.answer == StepWaits()
    steps.close(running[1])
    assert (last.answer.number, last.answer.shares[0].gpus) == (3, (3,))


def test_an_overlapping_step_neither_waits_nor_holds():
    steps = coordinator()
    answers = [Opener(steps, processes=6, overlap=each).answer for each in (True, False, True)]
    assert [answer.number for answer in answers] == [0, 1, 2]


def test_a_step_that_must_be_here_at_once_uses_no_number_when_it_cannot():
    steps = coordinator()
    Opener(steps, processes=4)
    assert Opener(steps, only_here=True, processes=1).answer.for_now
    assert Opener(steps, processes=1).answer.number == 1


def test_only_so_many_steps_wait_and_the_rest_are_told_to_ask_again():
    steps = coordinator()
    answers = Counter(type(Opener(steps, processes=6).answer) for _ in range(300))
    assert answers == {StepOpened: 1, StepWaits: 256, StepRefused: 43}


REQUESTS = st.fixed_dictionaries(
    {"processes": st.integers(1, 7)},
    optional={
        **dict.fromkeys(("slots_each", "fewest_nodes", "most_nodes"), st.integers(0, 2)),
        **dict.fromkeys(("most_per_node", "gpus", "gpus_per_node", "gpus_each"), st.integers(0, 3)),
        **dict.fromkeys(("memory_per_node", "memory_per_slot"), st.integers(0, 300)),
    },
)


@given(st.lists(REQUESTS, max_size=8))
def test_nothing_is_held_twice_and_every_step_that_fits_gets_its_turn(requests):
    steps = coordinator()
    openers = [Opener(steps, **request) for request in requests]
    while running := [each for each in openers if isinstance(each.answer, StepOpened)]:
        for part in PARTS:
            shares = [s for each in running for s in each.answer.shares if s.node == part.node]
            assert max(Counter(i for s in shares for i in s.slots).values(), default=1) == 1
            assert max(Counter(i for s in shares for i in s.gpus).values(), default=1) == 1
            assert sum(share.memory for share in shares) <= part.memory
        assert sum(running[0].layout.values()) == running[0].request.processes
        assert all(running[0].layout.values())
        steps.close(running[0])
        openers.remove(running[0])
    assert all(isinstance(each.answer, StepRefused) for each in openers)


def test_a_parts_step_numbers_never_reach_the_next_parts():
    assert list(islice(step_numbers(), NUMBERS_PER_PART - 1, NUMBERS_PER_PART + 1)) == [
        999999,
        1000,
    ]


def test_the_records_of_many_steps_are_bounded_and_lose_no_usage_or_failure():
    records = StepRecords(parts=2)
    for number in range(5000):
        records.add(Step(number, "x", 1.0, 2.0, status=7 * (number == 4000), cput=1.0))
    steps = merged([("a", records.with_running([]))])
    assert (len(steps), sum(step.cput for step in steps)) == (251, 5000)
    assert (steps[-1].number, steps[-1].status, steps[-1].processes) == (OTHER_STEPS, 7, 4750)
