"""The Job Manager runs what is on the screen, says what it knows, and marks the field at fault."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import sign_in, visit
from tests.support.cluster import until
from tests.support.web import Web
from tests.web.locators import (
    badges,
    button,
    field,
    link,
    names,
    opened_job,
    qsub,
    start,
    state,
    toasts,
)
from torsion.client import State, Sweep

API = "**/api/v1/**"


def hold_back(page, pattern):
    """Returns the list of the requests, which stay unanswered until the test goes on with them."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def marked_fields(page):
    return page.locator(".field:has([aria-invalid=true]) label")


def test_a_new_job_has_nothing_of_the_last(cluster, client, page):
    page.goto("/#/new/script")
    field(page, "Script").fill("pwd")
    field(page, "Working directory").fill(str(cluster.work))
    page.get_by_text("Resources and more").click()
    field(page, "Array").fill("1-2")
    field(page, "Time limit").fill("00:10:00")
    page.get_by_text("Resources and more").click()
    expect(page.locator("summary")).to_contain_text("set: Time limit, Array")
    button(page, "Submit the script").click()
    first = client.wait(opened_job(page), 60)
    assert (first.kind, client.output(first.id, 1, 1).text) == ("array", f"{cluster.work}\n")

    page.goto("/#/new/script")
    expect(field(page, "Script")).to_have_value("")
    field(page, "Script").fill("true")
    field(page, "Working directory").fill(str(cluster.work))
    button(page, "Submit the script").click()
    second = client.job(opened_job(page))
    assert (second.kind, second.resources.get("walltime")) == ("script", None)


def test_a_refusal_marks_the_field_that_caused_it(cluster, client, page):
    before = [job.id for job in client.jobs()]
    page.goto("/#/new/sweep")
    page.get_by_text("Resources, files and more").click()
    field(page, "Command line").fill("echo *")
    for label, bad, good in (
        ("Memory for each", "900tb", "64mb"),
        ("Cores for each", "99", "2"),
        ("Other resources for each", "feature=absent", ""),
        ("Working directory", f"{cluster.work}/absent", ""),
    ):
        field(page, label).fill(bad)
        page.keyboard.press("Enter")
        expect(marked_fields(page)).to_have_text([label])
        field(page, label).fill(good)
    assert [job.id for job in client.jobs()] == before


def test_a_submit_without_an_answer_is_in_doubt_and_its_script_survives_a_reload(page):
    page.goto("/#/new/script")
    field(page, "Script").fill("echo an hour of typing")
    page.route("**/scripts", lambda route: route.abort())
    button(page, "Submit the script").click()
    expect(page.locator("#refusal")).to_contain_text("not known whether the job was submitted")
    page.reload()
    expect(field(page, "Script")).to_have_value("echo an hour of typing")
    expect(page.locator("#refusal")).to_contain_text("not known whether the job was submitted")


@pytest.mark.slow
def test_a_script_is_refused_at_the_field_or_the_line_that_asked(cluster, page):
    cluster.qmgr("set queue batch resources_max.walltime = 10:00:00")
    page.goto("/#/new/script")
    page.get_by_text("Resources and more").click()
    for label, bad, good in (
        ("Script", "#PBS -l walltime=11:00:00\ntrue", "#PBS -l walltime=1:00:00\ntrue"),
        ("Script", "#PBS -l mem=lots\ntrue", "#PBS -l walltime=1:00:00\ntrue"),
        ("Time limit", "11:00:00", ""),
        ("Other resources", "nodes=1:ppn=99", ""),
        ("Other resources", "colour=red", ""),
        ("Array", "9-1", ""),
        ("Job name", "n" * 300, ""),
        ("Working directory", "/absent", ""),
    ):
        field(page, label).fill(bad)
        page.keyboard.press("Control+Enter")
        expect(marked_fields(page)).to_have_text([label])
        field(page, label).fill(good)
    cluster.qmgr("unset queue batch resources_max.walltime")


@pytest.mark.slow
def test_a_missing_directory_is_found_inside_a_home_that_the_daemon_cannot_enter(
    cluster, browser, users
):
    cluster.run("sh", "-c", "chmod 700 ~ && mkdir -p ~/project", user=users[0])
    web = Web(cluster, users[0])
    with visit(browser, web) as page:
        sign_in(page, web)
        page.goto("/#/new/sweep")
        field(page, "Command line").fill("true *")
        for missing in ("~/projcet", "project/run-*"):
            field(page, "Working directory").fill(missing)
            page.keyboard.press("Enter")
            expect(field(page, "Working directory")).to_have_accessible_description(
                re.compile("No such file")
            )
        field(page, "Working directory").fill("~/project")
        page.keyboard.press("Enter")
        expect(state(page)).to_have_text("Finished")


@pytest.mark.slow
def test_edit_as_new_makes_the_same_job(cluster, client, page):
    asked = {"priority": 7, "account": "chem", "runtime": 5400, "fail_on_task_failure": True}
    environment = {"SEED": "4", "NOTE": ' two\n"lines" '}
    resources = {"mem": "64mb", "host": "node2"}
    first = start(
        client,
        "again",
        "true *",
        Sweep(2, 6, 2),
        environment=environment,
        resources=resources,
        **asked,
    )
    page.goto("/#/new/sweep")
    page.get_by_text("Resources, files and more").click()
    field(page, "Output file").fill("left-over.txt")
    page.goto(f"/#/jobs/{first}")
    link(page, "Edit as new").click()
    expect(field(page, "Priority")).to_be_visible()
    button(page, "Submit 3 subtasks").click()

    copy = client.job(opened_job(page))
    assert copy.id != first
    assert {name: getattr(copy, name) for name in asked} == asked
    [task] = client.tasks(copy.id)
    assert (copy.resources, task.environment, task.stdout) == (resources, environment, "")


@pytest.mark.slow
def test_a_tick_does_not_outlast_a_filter_or_an_action(client, page):
    old, new = (start(client, name, "exit 1") for name in ("tick-old", "tick-new"))
    client.wait(old, 60), client.wait(new, 60)
    field(page, "Name or job number").fill("tick-")
    expect(names(page)).to_have_text(["tick-new", "tick-old"])
    field(page, f"Select job {old}").check()
    for typed, shown in (("tick-new", 1), ("tick-", 2)):
        field(page, "Name or job number").fill(typed)
        expect(names(page)).to_have_count(shown)
    field(page, f"Select job {new}").check()
    button(page, "Requeue").click()
    expect(toasts(page)).to_contain_text(f"Requeued job {new}")
    expect(page.locator("tbody :checked")).to_have_count(0)
    assert client.subtask(old, 1).attempt == 1


@pytest.mark.slow
def test_a_double_click_on_hold_leaves_the_job_held(cluster, client, page):
    job = qsub(cluster, "true", "-a", "203501010000")
    page.goto(f"/#/jobs/{job}")
    button(page, "Hold").hover()
    for clicks in (1, 2):
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        expect(state(page)).to_have_text("Held")
    expect(toasts(page).locator("p")).to_have_text([f"Held job {job}"])
    assert client.job(job).holds == "u"
    client.cancel(job)


@pytest.mark.slow
def test_on_a_slow_link_cancel_acts_on_the_subtask_that_the_panel_names(client, page):
    job = start(client, "slow", "true *", Sweep(1, 3), hold=True)
    page.goto(f"/#/jobs/{job}.1.1")
    expect(button(page, "Cancel subtask")).to_be_visible()
    held = hold_back(page, "**/subtasks/2")
    button(page, "Next subtask").click()
    expect(page.get_by_role("heading", name=f"Subtask {job}.1.2")).to_be_visible()
    expect(button(page, "Cancel subtask")).to_have_count(0)
    until(lambda: page.title() and held)[0].continue_()
    button(page, "Cancel subtask").click()
    page.unroute("**/subtasks/2")
    button(page, f"Cancel subtask {job}.1.2").click()
    expect(badges(page)).to_have_text(["Held", "Canceled", "Held"])
    client.cancel(job)


@pytest.mark.slow
def test_a_form_that_is_edited_in_an_outage_recovers_and_nothing_is_promised(client, page):
    page.goto("/#/new/sweep")
    page.route(API, lambda route: route.abort())
    field(page, "Command line").fill("echo late *")
    expect(page.locator(".alerts")).to_contain_text("may be out of date")
    expect(page.locator(".alerts")).not_to_contain_text("not affected")
    page.unroute(API)
    expect(button(page, "Submit 10 subtasks")).to_be_visible()
    expect(page.locator(".alerts")).to_be_empty()

    job = start(client, "doubt", hold=True)
    page.goto(f"/#/jobs/{job}")
    page.route("**/release*", lambda route: (route.fetch(), route.abort()))
    button(page, "Release").click()
    expect(toasts(page)).to_contain_text(f"not known whether job {job} was released")
    assert client.wait(job, 60).state is State.FINISHED


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "said"), [("continue_", "was not submitted"), ("abort", "not known whether")]
)
def test_a_change_of_tab_during_a_submit_leaves_the_form_usable(page, answer, said):
    page.goto("/#/new/script")
    field(page, "Script").fill("#PBS -l nodes=99\ntrue")
    held = hold_back(page, "**/scripts")
    button(page, "Submit the script").click()
    link(page, "Sweep").click()
    expect(field(page, "Command line")).to_be_visible()
    getattr(until(lambda: page.title() and held)[0], answer)()
    expect(toasts(page)).to_contain_text(said)
    link(page, "Script").click()
    expect(button(page, "Submit the script")).to_be_enabled()


@pytest.mark.slow
def test_a_draft_outlasts_a_session_but_not_a_change_of_user(cluster, browser, users):
    first, second = (Web(cluster, user) for user in users)
    with visit(browser, first) as page:
        sign_in(page, first)
        page.goto("/#/new/script")
        field(page, "Script").fill("export TOKEN=private")
        cluster.run("torsion", "token", "revoke", "--user", users[0])
        expect(button(page, "Sign in")).to_be_visible()
        sign_in(page, first)
        expect(field(page, "Script")).to_have_value("export TOKEN=private")

        sign_in(page.context.new_page(), second)
        page.bring_to_front()
        expect(page.locator(".who")).to_contain_text(users[1])
        expect(field(page, "Script")).to_have_value("")
        assert "private" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")
