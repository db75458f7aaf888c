from tests.support import scheduling as site
from torsion.model.workload import Arrival
from torsion.sched.simulator.simulation import Simulation

START = 1_800_000_000.0


def replay(policy, *arrivals):
    simulation = Simulation([site.settings(policy), site.queue(), site.node("n1")], arrivals)
    return [each.start - START for each in simulation.run()], simulation.admission.refusals


def arrival(runtime, walltime="01:00:00", after=0):
    return Arrival(START + after, runtime, {"walltime": walltime}, "ana")


def test_jobs_wait_for_refunds_and_renewals_and_are_refused_as_on_a_server():
    policy = {
        "default_account.ana": "chem",
        "account_budget.chem": "1.5",
        "account_period.chem": "10:00:00",
    }
    starts, refusals = replay(policy, arrival(600), arrival(3600), arrival(1), arrival(1, "9999"))
    assert starts[:2] == [0, 600]
    assert 4200 < starts[2] <= 36000
    assert refusals == {
        "were refused: account chem has a budget, and they cost more than is left": 1
    }


def test_max_queued_refuses_jobs_only_while_the_queue_is_full():
    policy = {"max_queued": "[u:PBS_GENERIC=1]"}
    starts, refusals = replay(policy, arrival(10), arrival(10, after=5), arrival(10, after=20))
    assert starts == [0, 20]
    assert refusals == {"were refused: max_queued (server) allows user ana 1 jobs": 1}
