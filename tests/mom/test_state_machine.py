"""What pbs_mom decides for each event, with no I/O."""

from itertools import count

import pytest
from msgspec.structs import replace

from tests.mom.orders import SPOOL, run_id, start
from torsion.model.job.run import EndKind, Obit, Usage
from torsion.model.reasons import because
from torsion.mom import events
from torsion.mom.check_schedule import FAILURES_BEFORE_TRIAL, PROLOGUE_RETEST_SECONDS
from torsion.mom.events import (
    CheckHealth,
    DiscardRecord,
    HealthChecked,
    RecoverPart,
    Send,
    SendHeartbeat,
    SendToSupervisor,
    Spawn,
    SupervisorExited,
)
from torsion.mom.state_machine import SILENT_START_SECONDS, STALE_KILL_WAIT_SECONDS, MomState
from torsion.protocol.client.node_queries import Locate, Peek
from torsion.protocol.client.replies import Refusal
from torsion.protocol.mom import SILENCE_SECONDS, AckObit, KillRun, MomQuery, Order, PartReport
from torsion.protocol.supervisor import AllowDelivery, KillPart, PartStatus

RUN = run_id()
HEALTHY = HealthChecked(spool=SPOOL)
FULL = because("folder_full", path="/spool")
FAULTY = HealthChecked(FULL, spool=SPOOL)
CANNOT_START = Obit(EndKind.CANNOT_START, -1, because("output_unopenable", path="/home/ana/out"))
EXITED = Obit(EndKind.EXITED, 3)


class Driver:
    """Each call returns the effects of one event, except for log lines."""

    def __init__(self, epoch=1):
        self.state, self.now, self.serials = MomState(epoch), 0.0, count(1)

    def __call__(self, event):
        return [e for e in self.state.handle(event, self.now) if not isinstance(e, events.WriteLog)]

    def order(self, instruction):
        return self(Order(1, next(self.serials), instruction))

    def reported(self, run=RUN, wants_to_deliver=False, prologue="", system_error=False, **report):
        report = PartReport(run, SPOOL, **report)
        return self(
            events.SupervisorReported(
                PartStatus(report, "1.head", wants_to_deliver, prologue, system_error)
            )
        )

    def check(self, health):
        self(events.Tick())
        return self(health)


@pytest.fixture
def mom():
    driver = Driver()
    driver.check(HEALTHY)
    driver(events.HeartbeatDelivered())
    return driver


def obits(effects):
    return [e.report.obit for e in effects if isinstance(e, Send) and e.report.obit]


def test_nothing_is_accepted_or_announced_before_the_first_health_check():
    mom = Driver()
    assert mom(events.Tick()) == [CheckHealth()]
    assert mom(events.Connected()) == mom.order(start()) == []
    assert mom(HEALTHY) == [SendHeartbeat()]


def test_a_start_is_spawned_at_once_and_only_once(mom):
    assert mom.order(start()) == [Spawn(start())]
    assert mom.order(start()) == [Send(PartReport(RUN, SPOOL))]


def test_a_start_for_another_spool_is_not_run(mom):
    assert mom.order(start(spool="wiped")) == [SendHeartbeat()]
    assert mom.order(KillRun(RUN, 2, spool="wiped")) == []


def test_a_start_that_a_thawed_node_finds_must_be_ordered_again(mom):
    mom.now += SILENCE_SECONDS + 1
    assert mom.order(start()) == [SendHeartbeat()]
    assert mom.state.reports() == []
    mom(events.HeartbeatDelivered())
    assert mom.order(start()) == [Spawn(start())]


def test_orders_that_are_late_or_from_a_deposed_server_are_dropped():
    mom = Driver(epoch=5)
    mom.check(HEALTHY)
    mom(events.HeartbeatDelivered())
    assert mom(Order(4, 900, start())) == []
    assert mom(Order(6, 2, start(2))) == [events.KeepEpoch(6), Spawn(start(2))]
    assert mom(Order(6, 1, start())) == mom(Order(5, 900, start())) == []


def test_coming_up_and_ending_are_reported_at_once_but_usage_waits(mom):
    mom.order(start())
    assert mom.reported(up=True) == [Send(PartReport(RUN, SPOOL, up=True))]
    assert mom.reported(up=True, usage=Usage(cput=5)) == []
    assert mom.state.reports()[0].usage.cput == 5
    assert obits(mom.reported(up=True, obit=EXITED)) == [EXITED]


@pytest.mark.parametrize(
    ("pause", "start_report_may_wait", "can_wait"),
    [(0, [True], True), (2, [True], False), (0, [False], False), (0, [True, False], False)],
)
def test_only_a_start_that_nobody_awaits_in_a_stream_of_short_jobs_can_wait(
    mom, pause, start_report_may_wait, can_wait
):
    mom.order(start())
    mom.reported(up=True, obit=EXITED)
    mom.now += pause
    for each in start_report_may_wait:
        mom.order(replace(start(2), start_report_may_wait=each))
    assert [sent.can_wait for sent in mom.reported(run_id(2), up=True)] == [can_wait]
    assert [sent.can_wait for sent in mom.reported(run_id(2), up=True, obit=EXITED)] == [False]


def test_an_end_is_kept_until_the_server_has_it(mom):
    mom.order(start())
    assert mom.order(AckObit(RUN)) == []
    mom.reported(up=True, obit=EXITED)
    assert mom(SupervisorExited(RUN, True, EXITED)) == []
    assert obits(mom.order(start())) == obits(mom.order(KillRun(RUN, 2))) == [EXITED]
    assert mom.order(AckObit(RUN)) == [DiscardRecord(RUN)]
    assert mom.state.reports() == []


def test_a_kill_that_overtakes_its_start_keeps_it_from_running(mom):
    assert obits(mom.order(KillRun(RUN, 2))) == [Obit(EndKind.WITHDRAWN)]
    assert obits(mom.order(start())) == [Obit(EndKind.WITHDRAWN)]


def test_a_failed_start_on_a_healthy_node_is_the_jobs_fault(mom):
    mom.order(start())
    assert mom.reported(obit=CANNOT_START) == [CheckHealth(thorough=True, trial=True)]
    assert mom.state.reports()[0].obit is None
    assert obits(mom(HEALTHY)) == [CANNOT_START]
    assert mom.state.fault is None


def test_a_faulty_node_says_so_before_it_gives_a_job_back(mom):
    mom.order(start())
    mom.reported(obit=CANNOT_START)
    heartbeat, sent = mom(FAULTY)
    assert (heartbeat, sent.report.obit.kind, sent.report.obit.reason) == (
        SendHeartbeat(),
        "node_fault",
        FULL,
    )
    heartbeat, sent = mom.order(start(2))
    assert (heartbeat, sent.report.obit.kind) == (SendHeartbeat(), EndKind.NODE_FAULT)
    assert mom.check(HEALTHY) == [SendHeartbeat()]
    assert mom.order(start(3)) == [Spawn(start(3))]


def test_a_check_that_began_before_the_failure_does_not_clear_the_node(mom):
    mom.order(start())
    mom(events.Tick())
    assert mom.reported(obit=CANNOT_START) == []
    assert mom(HEALTHY) == [CheckHealth(thorough=True, trial=True)]
    assert [obit.kind for obit in obits(mom(FAULTY))] == [EndKind.NODE_FAULT]


def test_a_job_that_fills_the_disk_is_stopped_and_those_it_blocked_start_afterwards(mom):
    filler, filled = run_id(9), because("filled_disk")
    mom.order(start(9))
    mom.reported(filler, up=True)
    mom.order(start())
    mom.reported(obit=CANNOT_START)
    crowded = HealthChecked(disk_fillers=((filler, filled),), spool=SPOOL)
    assert mom(crowded) == [
        SendToSupervisor(filler, KillPart(0, reason=filled)),
        DiscardRecord(RUN),
    ]
    assert CheckHealth(thorough=True) in mom.reported(filler, up=True, obit=EXITED)
    assert mom(HEALTHY) == [Spawn(start())]


def test_a_failed_prologue_is_retested_for_a_while(mom):
    mom.order(start())
    assert mom.reported(obit=CANNOT_START, prologue="/prologue") == [
        CheckHealth(True, "/prologue", trial=True)
    ]
    mom(HealthChecked(because("prologue_broken"), spool=SPOOL))
    assert mom(events.Tick())[0] == CheckHealth(False, "/prologue")
    mom(HealthChecked(because("prologue_broken"), spool=SPOOL))
    mom.now += PROLOGUE_RETEST_SECONDS
    assert mom(events.Tick())[0] == CheckHealth()


def test_starts_that_failed_before_the_node_repaired_itself_are_tried_again(mom):
    repaired = HealthChecked(spool=SPOOL, recoveries=1)
    mom.order(start())
    mom.order(start(2))
    mom.reported(obit=CANNOT_START)
    assert mom(repaired) == [DiscardRecord(RUN), Spawn(start())]
    mom.reported(run_id(2), obit=CANNOT_START)
    assert mom(repaired) == [DiscardRecord(run_id(2)), Spawn(start(2))]
    mom.reported(obit=CANNOT_START)
    assert obits(mom(repaired)) == [CANNOT_START]


def test_a_job_is_not_blamed_for_an_outage_that_ended_while_it_was_starting(mom):
    mom.order(start())
    mom.now += 1
    mom.check(FAULTY)
    mom.check(HEALTHY)
    mom.reported(obit=CANNOT_START)
    assert mom(HEALTHY) == [DiscardRecord(RUN), Spawn(start())]


def test_a_start_that_hangs_outlasts_the_grace_period_of_a_file_server(mom):
    hung = Obit(EndKind.CANNOT_START, -1, because("start_hung"))
    mom.order(start())
    for _ in range(3):
        mom.reported(obit=hung)
        assert mom(HEALTHY) == [DiscardRecord(RUN), Spawn(start())]
    mom.reported(obit=hung)
    assert obits(mom(HEALTHY)) == [hung]


def test_a_start_that_met_a_passing_system_error_is_tried_once_more(mom):
    mom.order(start())
    mom.reported(obit=CANNOT_START, system_error=True)
    assert mom(HEALTHY) == [DiscardRecord(RUN), Spawn(start())]
    mom.reported(obit=CANNOT_START, system_error=True)
    assert obits(mom(HEALTHY)) == [CANNOT_START]


def test_a_stream_of_jobs_that_start_and_fail_costs_one_trial(mom):
    checks = []
    for job in range(1, 50):
        mom.order(start(job))
        if CheckHealth(trial=True) in mom.reported(run_id(job), up=True, obit=EXITED):
            checks.append(job)
            mom(HEALTHY)
    assert checks == [FAILURES_BEFORE_TRIAL]


def test_a_start_that_says_nothing_calls_for_a_trial(mom):
    mom.order(start())
    mom.now += SILENT_START_SECONDS + 1
    assert mom(events.Tick())[0] == CheckHealth(trial=True)
    mom(HEALTHY)
    mom.reported()
    assert mom(events.Tick())[0] == CheckHealth()


def test_a_site_may_have_a_check_before_each_start(mom):
    strict = HealthChecked(spool=SPOOL, check_at_start=True)
    mom.check(strict)
    assert mom.order(start()) == [CheckHealth(thorough=True)]
    assert mom(strict) == [Spawn(start())]


def test_after_a_restart_the_record_tells_what_became_of_each_part():
    mom = Driver()
    ended, lost, unstarted = run_id(1), run_id(2), run_id(3)
    for run in (ended, lost, unstarted):
        mom(events.RecordFound(run))
    mom(SupervisorExited(ended, True, EXITED))
    assert mom(SupervisorExited(lost, True)) == [RecoverPart(lost)]
    assert mom(SupervisorExited(unstarted, False)) == [DiscardRecord(unstarted)]
    mom(SupervisorExited(lost, True))
    mom.check(HEALTHY)
    ends = {report.run: (report.spool, report.obit.kind) for report in mom.state.reports()}
    assert ends == {ended: (SPOOL, EndKind.EXITED), lost: (SPOOL, EndKind.LOST)}


def test_a_part_that_was_up_is_lost_even_if_its_record_is_gone(mom):
    mom.order(start())
    mom.reported(up=True, usage=Usage(cput=7))
    (obit,) = obits(mom(SupervisorExited(RUN, False)))
    assert (obit.kind, obit.usage.cput) == (EndKind.LOST, 7)


def test_output_may_be_delivered_at_once_while_the_node_is_in_touch(mom):
    mom.order(start())
    mom.reported(up=True)
    assert mom.reported(up=True, wants_to_deliver=True) == [SendToSupervisor(RUN, AllowDelivery())]


@pytest.mark.parametrize("stale", [False, True])
def test_a_node_that_was_cut_off_lets_the_server_object_before_it_copies_output(mom, stale):
    mom.now = 1
    mom.order(start())
    mom.reported(up=True)
    mom.now += SILENCE_SECONDS + 1
    assert mom.reported(up=True, wants_to_deliver=True) == mom(events.HeartbeatDelivered()) == []
    if stale:
        assert mom.order(KillRun(RUN, 0, stale=True)) == [
            SendToSupervisor(RUN, KillPart(0, stale=True))
        ]
    mom.now += STALE_KILL_WAIT_SECONDS
    assert mom(events.HeartbeatDelivered()) == (
        [] if stale else [SendToSupervisor(RUN, AllowDelivery())]
    )


@pytest.mark.parametrize("question", [Peek("o"), Locate()])
def test_a_question_about_a_part_that_is_not_up_is_refused(mom, question):
    mom.order(start())
    (sent,) = mom.order(MomQuery("ticket", question, RUN))
    assert isinstance(sent.report.result, Refusal)
