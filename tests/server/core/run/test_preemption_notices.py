"""What the owner of a job is told about preemption, however the job got into its queue."""

from datetime import UTC

from tests.server.core.run.test_preemption import Site
from tests.support.server import ref
from torsion.formats.explanations import explain_job
from torsion.protocol.client import requests

CANCELLED = "it would then be cancelled"


def test_qmove_and_qalter_warn_once_of_what_preemption_does_to_a_job_with_r_n():
    site = Site()
    moved, altered = site.submit(rerunnable=False), site.submit(queue="scavenger")
    for number, request in (
        (moved, requests.MoveJob(ref(moved), queue="scavenger")),
        (altered, requests.AlterJob(ref(altered), fields={"rerunnable": False})),
    ):
        assert CANCELLED in site.ok(request).warnings[0]
        assert not site.ok(requests.AlterJob(ref(number), fields={"name": "new"})).warnings
        assert site.trace(number).count(CANCELLED) == 1


def test_a_job_with_r_n_that_is_routed_later_has_the_warning_in_its_trace():
    site = Site()
    site.qmgr("create queue any queue_type=r,enabled=t,route_destinations=scavenger")
    number = site.submit(rerunnable=False, queue="any")
    site.qmgr("set queue any started = True")
    site.wait(30)
    assert CANCELLED in site.trace(number)


def test_qmove_and_qalter_refuse_a_minpreempttime_that_the_queue_does_not_give():
    site = Site()
    moved, altered = site.submit("minpreempttime=600"), site.submit(queue="scavenger")
    for request in (
        requests.MoveJob(ref(moved), queue="scavenger"),
        requests.AlterJob(ref(altered), fields={"resources": {"minpreempttime": "600"}}),
    ):
        assert "promises a job only 00:00:00" in site.refused(request).detail


def test_why_names_the_job_that_took_the_place_of_a_requeued_one():
    site = Site()
    victim = site.running("ncpus=4")
    owner = site.owner("ncpus=4")
    site.leave(victim)
    text = explain_job(site.row(victim), None, None, site.state.now, UTC)
    assert f"Last run:   Preempted by job {owner}" in text
