"""Preemption, with the real scheduler and the real server on a virtual clock."""

import signal

import pytest

from tests.support.server import ANA, BATCH, BEN, ROOT, Server, directives, job, ref
from torsion.formats.reasons import sentence
from torsion.model.job.run import PartState
from torsion.protocol.client import requests
from torsion.protocol.mom import KillRun, ModifyRun, SignalRun
from torsion.protocol.scheduler import Proposal
from torsion.protocol.store import commits
from torsion.sched.explain.queries import explain
from torsion.sched.policy.cycle import run_cycle
from torsion.sched.simulator.simulation import put
from torsion.sched.state.cluster_view import ClusterView

QUEUES = """
create queue scavenger queue_type=e,enabled=t,started=t
create queue owners queue_type=e,enabled=t,started=t
set queue owners preempts = scavenger
"""


class Site(Server):
    def __init__(self, nodes="n1 np=4", victims=""):
        super().__init__(nodes, BATCH + QUEUES + (victims and f"set queue scavenger {victims}"))

    def cycle(self):
        self.tell("", Proposal("p", run_cycle(self.view, self.state.now).placements))
        for run in list(self.state.runs.values()):
            for part in reversed(run.parts):
                if part.state is not PartState.UP and not run.stop:
                    self.up(run.id, part.node)

    def running(self, resources="", queue="scavenger", who=BEN, **options):
        self.state.now += 1
        number = self.submit(resources, who, queue=queue, **options)
        self.cycle()
        assert self.state.runs_of(number)
        return number

    def owner(self, resources="", **options):
        number = self.submit(resources, queue="owners", **options)
        self.cycle()
        return number

    def victims(self):
        return sorted(run.id.job for run in self.state.preempted.values())

    def leave(self, *numbers):
        for number in numbers:
            for run in self.state.runs_of(number):
                self.end(run.id, 271)

    def states(self, *numbers):
        return "".join(self.row(number).state for number in numbers)

    def why(self, number):
        return explain(run_cycle(self.view, self.state.now), self.view.jobs[number])

    def trace(self, number):
        return "\n".join(e.line.text for e in self.written(commits.Traced) if e.job == number)


def test_a_victim_is_requeued_in_its_place_and_told_who_took_its_slots():
    site = Site()
    victim = site.running("ncpus=4")
    behind = site.submit("ncpus=4", BEN, queue="scavenger")
    owner = site.owner("ncpus=4")

    [(_, kill)] = site.take_orders(KillRun)
    assert (kill.signal, kill.grace) == (signal.SIGTERM, 30)
    assert f"Preempted by job {owner}.head of queue owners. It was sent" in site.comment(victim)
    assert f"it has preempted job {victim}" in sentence(site.why(owner).reason)
    site.leave(victim)
    site.cycle()
    assert site.states(victim, behind, owner) == "QQR"
    assert f"Preempted by job {owner}.head" in site.trace(victim)
    [mail] = site.written(commits.Mail)
    assert f"Preempted by job {owner}.head" in mail.body

    site.leave(owner)
    site.cycle()
    assert site.states(victim, behind) == "RQ"
    site.check()


def test_the_victims_queue_chooses_the_signal_and_the_grace_time():
    site = Site(victims="preempt_signal = sigusr1, preempt_grace_time = 10:00")
    site.running("ncpus=4")
    site.owner()
    [(_, kill)] = site.take_orders(KillRun)
    assert (kill.signal, kill.grace) == (signal.SIGUSR1, 600)


@pytest.mark.parametrize(
    ("victims", "rerunnable", "cause"),
    [("preempt_mode = cancel", True, "as preempt_mode"), ("", False, "it is not rerunnable")],
)
def test_a_victim_that_must_not_be_requeued_is_cancelled(victims, rerunnable, cause):
    site = Site(victims=victims)
    victim = site.running("ncpus=4", rerunnable=rerunnable)
    owner = site.owner()
    site.leave(victim)
    site.cycle()

    assert site.states(victim, owner) == "CR"
    assert cause in site.comment(victim)
    [mail] = site.written(commits.Mail)
    assert f"Preempted by job {owner}.head" in mail.body


def test_a_victim_that_is_made_not_rerunnable_in_its_grace_time_is_not_requeued():
    site = Site()
    victim = site.running("ncpus=4")
    site.owner()
    site.ok(requests.AlterJob(ref(victim), fields={"rerunnable": False}), BEN)
    site.leave(victim)
    assert site.states(victim) == "C"


def test_a_job_that_is_not_rerunnable_is_told_at_submit_what_preemption_means():
    site = Site()
    [warning] = site.ok(job(queue="scavenger", rerunnable=False)).warnings
    assert "would then be cancelled" in warning
    assert not site.ok(job(queue="scavenger")).warnings
    assert not site.ok(job(queue="owners", rerunnable=False)).warnings


def test_a_job_cannot_ask_for_a_longer_least_running_time_than_its_queue_gives():
    site = Site(victims="preempt_min_run_time = 60")
    site.submit("minpreempttime=60", queue="scavenger")
    assert "only 00:01:00" in site.refused(job("minpreempttime=61", queue="scavenger")).detail


def test_nobody_is_preempted_for_a_job_that_still_could_not_start():
    site = Site()
    site.running("ncpus=3")
    site.running(queue="batch")
    owner = site.owner("ncpus=4")
    assert site.victims() == []
    assert "preempting the jobs of scavenger would not" in sentence(site.why(owner).reason)


def test_a_victim_first_gets_its_least_running_time():
    site = Site(victims="preempt_min_run_time = 60")
    victim = site.running("ncpus=4")
    owner = site.owner()
    assert site.victims() == []
    assert "preempt_min_run_time" in sentence(site.why(owner).reason)
    site.wait(60)
    site.cycle()
    assert site.victims() == [victim]


def test_freed_slots_are_held_through_a_restart_of_server_and_scheduler():
    site = Site()
    first, second = site.running("ncpus=2"), site.running("ncpus=2")
    owner = site.owner("ncpus=4")
    site.leave(first)
    site.qmgr("set queue batch Priority = 100")
    urgent = site.submit()
    site.restart()
    state = site.state
    tables = state.queues, state.nodes, state.jobs, state.runs, state.preemptions
    site.view = ClusterView(map(put, [state.settings, *(r for t in tables for r in t.values())]))

    site.cycle()
    assert "does not fit" in site.refused(requests.RunJob(ref(urgent)), ROOT).detail
    assert f"held for job {owner}" in sentence(site.why(urgent).node_reasons[0].reason)
    site.leave(second)
    site.cycle()
    assert site.states(owner, urgent, first, second) == "RQQQ"
    assert not site.state.preemptions


@pytest.mark.parametrize("request_type", [requests.DeleteJob, requests.HoldJob])
def test_held_room_is_given_up_when_its_job_no_longer_waits(request_type):
    site = Site()
    victim = site.running("ncpus=4")
    site.ok(request_type(ref(site.owner("ncpus=4"))))
    site.leave(victim)
    site.wait(1)
    site.cycle()
    assert site.states(victim) == "R"


def test_a_victim_that_does_not_die_is_passed_over_for_another():
    site = Site("n1 np=4\nn2 np=4")
    other, stuck = site.running("ncpus=4"), site.running("ncpus=4")
    site.owner("ncpus=4")
    assert site.victims() == [stuck]
    site.wait(95)
    site.cycle()
    assert site.victims() == [other, stuck]


def test_two_jobs_share_the_room_of_one_victim():
    site = Site("n1 np=4\nn2 np=4")
    site.running("ncpus=4")
    victim = site.running("ncpus=4")
    owners = site.owner("ncpus=2"), site.owner("ncpus=1", array="1-2")
    assert site.victims() == [victim]
    site.leave(victim)
    site.cycle()
    assert [len(site.state.runs_of(number)) for number in owners] == [1, 2]


def test_a_late_proposal_preempts_nobody_twice():
    site = Site()
    victim = site.running("ncpus=4")
    owner = site.submit("ncpus=4", queue="owners")
    late = Proposal("p", run_cycle(site.view, site.state.now).placements)
    site.tell("", late)
    site.leave(victim)
    site.ok(requests.HoldJob(ref(owner)))
    site.wait(1)
    site.cycle()
    site.ok(requests.ReleaseJob(ref(owner)))
    site.tell("", late)
    assert site.victims() == []


def test_a_job_is_not_started_only_to_be_preempted():
    site = Site(victims="Priority = 100")
    early = site.submit("ncpus=4", BEN, queue="scavenger", rerunnable=False)
    assert site.states(early, site.owner("ncpus=4")) == "QR"


def test_a_licence_is_taken_from_the_victim_that_holds_it():
    site = Site()
    site.qmgr("set server resources_available.matlab = 1")
    holder = site.running("gres=matlab")
    site.running()
    site.owner("gres=matlab")
    assert site.victims() == [holder]


def test_a_nodes_scratch_is_taken_from_the_victim_that_holds_it():
    site = Site()
    site.qmgr("create resource scratch type=size,flag=nh")
    site.qmgr("set node n1 resources_available.scratch = 100gb")
    holder = site.running("select=1:scratch=80gb")
    site.running()
    owner = site.owner("select=1:scratch=50gb")
    assert site.victims() == [holder]
    small = site.submit("select=1:scratch=60gb", BEN, queue="scavenger")
    site.leave(holder)
    site.cycle()
    assert site.states(owner, small) == "RQ"


def test_a_job_that_must_stay_on_one_switch_takes_its_victims_there():
    site = Site("\n".join(f"n{n} np=4" for n in range(4)))
    site.qmgr("create resource switch type=string,flag=h")
    site.qmgr("set node n0,n3 resources_available.switch = a")
    site.qmgr("set node n1,n2 resources_available.switch = b")
    jobs = [site.running("ncpus=4") for _ in range(4)]
    site.owner("select=2:ncpus=4,place=group=switch")
    assert site.victims() == jobs[1:3]


def test_a_job_that_needs_whole_nodes_suspends_all_that_run_there():
    site = Site(victims="preempt_mode = suspend")
    victims = site.running(), site.running()
    owner = site.owner(exclusive=True)
    site.wait(1)
    assert site.states(*victims, owner) == "SSR"
    site.leave(owner)
    site.wait(1)
    assert site.states(*victims) == "RR"


def test_a_suspended_victim_lends_its_slots_and_keeps_its_memory():
    site = Site(victims="preempt_mode = suspend")
    victim = site.running("ncpus=4,mem=6gb")
    too_large = site.owner("ncpus=1,mem=4gb")
    assert site.victims() == []

    site.ok(requests.DeleteJob(ref(too_large)))
    owner, waiting = site.owner("ncpus=2,mem=2gb"), site.submit(who=BEN, queue="scavenger")
    site.cycle()
    assert site.states(victim, owner, waiting) == "SRQ"
    assert [order.suspended for _, order in site.take_orders(ModifyRun)] == [True]
    assert site.state.room(site.state.nodes["n1"]).memory == 0
    assert f"belong to job {victim}" in sentence(site.why(waiting).node_reasons[0].reason)
    resume = requests.SignalJob(ref(victim), signal="resume")
    assert "resumes by itself" in site.refused(resume, ROOT).detail

    second = site.owner("ncpus=2")
    site.wait(100)
    site.leave(owner)
    site.wait(1)
    assert site.states(victim, second) == "SR"
    site.leave(second)
    site.cycle()
    site.wait(1)
    assert site.states(victim, waiting) == "RQ"
    assert site.state.runs_of(victim)[0].paused_seconds == 102
    site.check()


def test_a_victim_is_suspended_only_after_its_signal_and_grace_time():
    site = Site(victims="preempt_mode = suspend, preempt_signal = USR2, preempt_grace_time = 20")
    victim = site.running("ncpus=4")
    owner = site.owner()
    assert [order.signal for _, order in site.take_orders(SignalRun)] == [signal.SIGUSR2]
    site.wait(15)
    site.cycle()
    assert site.states(victim, owner) == "RQ"
    site.wait(5)
    site.cycle()
    assert site.states(victim, owner) == "SR"


def test_victims_that_were_suspended_in_turn_resume_in_reverse():
    site = Site(victims="preempt_mode = suspend")
    site.qmgr("set queue owners preempt_mode = suspend\nset queue batch preempts = owners")
    jobs = [site.running("ncpus=4", queue, ANA) for queue in ("scavenger", "owners", "batch")]
    assert site.states(*jobs) == "SSR"
    for ending, then in ((jobs[2], "SRC"), (jobs[1], "RCC")):
        site.leave(ending)
        site.wait(1)
        assert site.states(*jobs) == then


@pytest.mark.parametrize(
    ("setting", "circle"),
    [
        ("set queue owners preempts += owners", "owners preempts owners"),
        (
            "set queue scavenger preempts = batch\nset queue batch preempts = owners",
            "batch preempts owners",
        ),
    ],
)
def test_a_circle_of_queues_is_refused(setting, circle):
    assert circle in Site().refused(requests.Configure(directives(setting)), ROOT).detail


def test_a_misspelt_queue_is_pointed_out():
    [warning] = Site().qmgr("set queue owners preempts = scavanger").warnings
    assert "scavenger" in warning


def test_a_preemptor_with_idle_nodes_waits_for_the_licence_of_its_victim():
    site = Site("n1 np=8")
    site.qmgr("set server resources_available.matlab = 1")
    victim = site.running("matlab=1")
    owner = site.owner("matlab=1")
    assert (site.victims(), site.states(owner)) == ([victim], "Q")
    site.leave(victim)
    site.cycle()
    assert site.states(owner) == "R"
