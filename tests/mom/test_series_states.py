"""What pbs_mom decides about a series, with no I/O."""

import pytest
from msgspec.structs import replace

from tests.mom.orders import SPOOL, run_id, start
from tests.mom.test_state_machine import CANNOT_START, EXITED, FAULTY, HEALTHY, Driver
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import EndKind
from torsion.model.job.series import Series
from torsion.mom import events
from torsion.mom.events import DiscardRecord, SendToSupervisor, SupervisorExited
from torsion.protocol.mom import AckObit, EndedMember, KillRun, RepeatSeries, SeriesProgress
from torsion.protocol.supervisor import CloseSeries, ForMember, KillPart

FIRST = run_id()


def ends(*members):
    return tuple(
        EndedMember(each, each + 1, 0.0, 7, replace(EXITED, exit_status=0)) for each in members
    )


def ordered(health=HEALTHY):
    """Returns pbs_mom, and the effects of an order for members 0 to 100."""
    mom, order = Driver(), start()
    mom.check(health)
    mom(events.HeartbeatDelivered())
    run = replace(order.launch.run, series=Series(0, Ranges(((1, 100),)), 0, 2, 0.2, 0))
    return mom, mom.order(replace(order, launch=replace(order.launch, run=run)))


def report(mom, member, *ended, **fields):
    progress = SeriesProgress(0, 100 - member, ends(*ended))
    return mom.reported(FIRST.of_member(member), series=progress, **fields)


@pytest.fixture
def mom():
    """Member 3 is running."""
    mom = ordered()[0]
    report(mom, 3, 0, 1, 2, up=True)
    return mom


def test_each_end_is_reported_once_unless_the_server_asks_again(mom):
    (sent,) = report(mom, 5, 3, 4, up=True)
    assert sent.report.series.ended == ends(3, 4)
    assert mom.state.reports()[0].series == SeriesProgress(0, 95)
    (sent,) = mom.order(RepeatSeries(FIRST, 1))
    assert sent.report.series.ended == ends(1, 2, 3, 4)


def test_a_kill_reaches_only_the_member_that_it_names(mom):
    assert mom.order(KillRun(FIRST, 2)) == [SendToSupervisor(FIRST, CloseSeries())]
    kill = ForMember(3, KillPart(2))
    assert mom.order(KillRun(FIRST.of_member(3), 2)) == [SendToSupervisor(FIRST, kill)]


def test_only_the_acknowledgement_of_the_last_member_discards_the_record(mom):
    report(mom, 4, 3, up=True, obit=EXITED)
    assert mom.order(AckObit(FIRST)) == []
    assert mom.order(AckObit(FIRST.of_member(4))) == [DiscardRecord(FIRST)]


def test_a_fault_of_the_node_closes_the_series(mom):
    assert SendToSupervisor(FIRST, CloseSeries()) in mom.check(FAULTY)


def test_a_node_that_is_checked_before_each_job_gives_the_members_back():
    mom = ordered(replace(HEALTHY, check_at_start=True))[0]
    (spawn,) = mom(replace(HEALTHY, check_at_start=True))
    assert not spawn.start.launch.run.series.members
    assert mom.state.reports()[0].series.may_follow == 0


@pytest.mark.parametrize(("rebooted", "in_doubt"), [(False, 0), (True, 32)])
def test_further_members_are_in_doubt_only_after_a_power_cut(mom, rebooted, in_doubt):
    exited = SupervisorExited(FIRST, True, None, (), ends(0, 1, 2, 3), rebooted)
    mom(exited)
    sent = mom(exited)[0].report
    assert (sent.run.member, sent.obit.kind) == (4, EndKind.LOST)
    assert sent.series == SeriesProgress(0, in_doubt, ends(3))


@pytest.mark.parametrize(
    ("system_error", "kind"), [(True, EndKind.WITHDRAWN), (False, EndKind.CANNOT_START)]
)
def test_a_follower_is_not_blamed_for_an_error_that_may_pass(mom, system_error, kind):
    report(mom, 4, 3, obit=CANNOT_START, system_error=system_error)
    (sent,) = mom(HEALTHY)
    assert (sent.report.obit.kind, sent.report.series.may_follow) == (kind, 0)
    assert sent.report.spool == SPOOL
