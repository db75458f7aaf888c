"""The state tables are whole, and the checks that hold the server to them notice a stray change."""

from itertools import product

import pytest
from msgspec.structs import replace

from tests.support.checked_state import CheckedState
from tests.support.server import Server
from torsion.model.job import states
from torsion.model.job.job import JobState
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import EndKind, Part, PartState
from torsion.model.job.spec import TaskSpec
from torsion.model.job.states import Condition, MemberState, PartEvent, PartOutcome, RunOutcome
from torsion.model.job.task import Task


def test_every_state_and_event_is_in_a_table():
    assert {*states.JOB_TRANSITIONS, *states.RUN_TRANSITIONS} == {None, *JobState}
    assert set(states.MEMBER_TRANSITIONS) == set(states.MemberEvent)
    assert set(states.PART_TRANSITIONS) == set(PartState)


@pytest.mark.parametrize(
    ("rules", "outcomes"),
    [(states.PART_OBIT_RULES, PartOutcome), (states.RUN_OBIT_RULES, RunOutcome)],
)
def test_every_obit_has_an_outcome_and_every_outcome_can_come_about(rules, outcomes):
    named = list({condition for _, condition, _ in rules} - {Condition.ALWAYS})
    found = {
        states.outcome_of(rules, kind, dict(zip(named, values, strict=True)))
        for kind in EndKind
        for values in product([False, True], repeat=len(named))
    }
    assert found == set(outcomes)


@pytest.mark.parametrize(
    ("event", "source", "target"),
    [
        (event, source, target)
        for event, (sources, target) in states.MEMBER_TRANSITIONS.items()
        for source in sources
    ],
)
def test_members_leave_one_state_for_another_and_the_rest_stay(event, source, target):
    def held_as(state, text):
        return len(Ranges.parse(text)) if state is MemberState.RUNNING else Ranges.parse(text)

    before = Task(TaskSpec(), **{source: held_as(source, "1-5")})
    after = replace(before, **{source: held_as(source, "3-5"), target: held_as(target, "1-2")})
    assert states.move_members(before, event, Ranges.parse("1-2")) == after


def test_a_part_that_has_ended_cannot_be_sent_again():
    with pytest.raises(KeyError):
        states.advance_part(Part("n1", (0,), state=PartState.ENDED), PartEvent.SEND)


def test_a_change_that_is_in_no_table_is_noticed():
    server = Server(state_type=CheckedState)
    server.finish(server.submit())
    ended = server.state.jobs[1]
    server.state.put(replace(ended, exit_status=None, tasks=(Task(TaskSpec(), running=1),)))
    assert server.state.unlisted == ["job 1 went from C to R"]
