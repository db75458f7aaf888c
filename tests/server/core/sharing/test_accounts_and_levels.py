import pytest

from tests.support.server import ANA, BEN, ROOT, composed, directives, job, ref
from tests.support.sharing import balance, why
from torsion.model.job.job import JobState
from torsion.model.job.spec import Identity
from torsion.model.job.task_definition import TaskDefinition
from torsion.protocol.client import requests
from torsion.protocol.client.task_requests import AddTasks

CY = Identity("cy", 1003, "guests")


@pytest.fixture
def site(server):
    server.qmgr(
        "create account chem users = ana; create account imaging groups = imaging\n"
        "create account phys users = ben\n"
        "create qos high priority = 5, users = ana, accounts = phys\n"
        "create qos debug resources_max.walltime = 600, max_run = [u:PBS_GENERIC=1]"
    )
    return server


def account_of(server, number):
    return server.state.jobs[number].spec.account


def test_accounts_and_levels_are_labels_until_the_site_defines_some(server):
    number = server.submit("qos=premium", account="any thing")
    assert [run.job for run in server.schedule()] == [number]


def test_a_job_goes_to_the_default_account_or_to_the_only_one(site):
    assert account_of(site, site.submit(who=BEN)) == "phys"
    assert site.refused(job()).detail == "ana has no default account; name one of chem, imaging"
    site.qmgr("set server default_account.ana = imaging")
    assert account_of(site, site.submit()) == "imaging"
    assert account_of(site, site.submit(account="chem")) == "chem"
    assert account_of(site, site.compose(TaskDefinition("a"))) == "imaging"


def test_a_user_with_no_account_runs_jobs_unless_the_site_requires_one(site):
    assert account_of(site, site.submit(who=CY)) == ""
    site.qmgr("set server require_account = True")
    assert site.refused(job(), CY).detail == "cy has no default account; ask a manager for one"
    site.qmgr("create account free users = *")
    assert account_of(site, site.submit(who=CY)) == "free"


def test_another_account_is_refused_however_it_is_named(site):
    number = site.submit(who=BEN)
    for request in (
        job(account="chem"),
        composed(TaskDefinition("a"), account="chem"),
        requests.AlterJob(ref(number), fields={"account": "chem"}),
    ):
        refusal = site.refused(request, BEN)
        assert refusal.detail == "ben is not a member of account chem; name one of phys"
    assert "did you mean phys" in site.refused(job(account="Phys"), BEN).detail
    site.ok(requests.AlterJob(ref(number), fields={"account": ""}), BEN)
    assert account_of(site, number) == "phys"


def test_a_level_is_only_for_those_that_it_admits(site):
    site.submit("qos=high", account="chem")
    site.submit("qos=high", BEN)
    number = site.submit(who=CY)
    for request in (
        job("qos=high"),
        job(hints=("QOS:high",)),
        composed(TaskDefinition("a", resources={"qos": "high"})),
        requests.AlterJob(ref(number), fields={"resources": {"qos": "high"}}),
    ):
        assert "high is not open to cy; choose qos from debug" in site.refused(request, CY).detail
    assert "there is no service level 'hgih'" in site.refused(job("qos=hgih"), BEN).detail


def test_a_level_has_an_effect_and_so_draws_no_warning(site):
    assert site.ok(job("qos=high"), BEN).warnings == ()


def test_a_level_moves_its_jobs_ahead(site):
    site.submit("nodes=2:ppn=4", BEN)
    urgent = site.submit("nodes=2:ppn=4,qos=high", BEN)
    assert [run.job for run in site.schedule()] == [urgent]


def test_a_level_limits_its_own_jobs_only(site):
    assert "qos debug takes at most 00:10:00" in site.refused(job("qos=debug"), BEN).detail
    assert "qos debug takes" in site.refused(job("qos=debug,walltime=601"), BEN).detail
    first, second = (site.submit("qos=debug,walltime=600", BEN) for _ in "12")
    plain = site.submit(who=BEN)
    assert {run.job for run in site.schedule()} == {first, plain}
    assert "user ben is using 1 of the 1 jobs allowed by max_run (qos debug)" in why(site, second)


def test_a_queue_gives_the_default_level(site):
    site.qmgr("set queue batch resources_default.qos = debug, resources_default.walltime = 60")
    assert site.state.jobs[site.submit(who=BEN)].spec.resources["qos"] == "debug"


@pytest.mark.parametrize(
    ("options", "closed"),
    [({"account": "chem"}, "account chem"), ({"resources": "qos=high"}, "service level high")],
)
def test_a_label_from_before_the_rules_gives_no_right(server, options, closed):
    number = server.submit(who=BEN, **options)
    server.qmgr("create account chem users = ana; create qos high users = ana")
    assert server.propose(number) is None
    assert server.status(number)[0] is JobState.HELD
    assert f"ben may not use {closed}" in server.comment(number)


def test_a_job_from_before_the_accounts_can_be_run_again(server):
    server.finish(number := server.submit(), status=1)
    server.qmgr("create account chem users = ana")
    server.ok(requests.RerunJob(ref(number)), ROOT)
    assert [run.job for run in server.schedule()] == [number]


def test_new_work_in_a_job_from_before_the_accounts_is_charged(server):
    server.finish(failed := server.submit("walltime=600"), status=1)
    open_job = server.compose(TaskDefinition("true", runtime=600))
    server.qmgr("create account chem users = ana\nset server account_budget.chem = 1")
    server.ok(requests.RerunJob(ref(failed), failed_only=True))
    server.ok(AddTasks(ref(open_job), [TaskDefinition("true", runtime=600)]))
    assert [account_of(server, number) for number in (failed, open_job)] == ["chem", "chem"]
    server.schedule()
    assert balance(server, "chem").reserved == 3 * 600


def test_only_managers_change_members_costs_and_budgets(site):
    site.qmgr("set server operators = ana@head")
    for command in (
        "set account phys users += ana",
        "set qos high cost_factor = 0",
        "set server account_budget.chem = 9",
    ):
        request = requests.Configure(directives(command))
        assert "manager rights" in site.refused(request, ANA).detail
        site.ok(request, ROOT)
