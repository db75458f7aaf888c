"""The Job Manager shows the states that the commands show, and every list can be gone through."""

import re
from datetime import timedelta, timezone

import pytest
from playwright.sync_api import expect

from tests.support.browser import sign_in, visit
from tests.support.cluster import until
from tests.web.locators import (
    badges,
    button,
    errors,
    field,
    link,
    names,
    output,
    qsub,
    reason,
    start,
    state,
    toasts,
)
from torsion.client import NewJob, NewTask, Sweep


def test_an_uneven_array_is_listed_and_found_by_its_indices(cluster, client, page):
    job = qsub(cluster, "true", "-h", "-t", "1,5,7,100-160")
    page.goto(f"/#/jobs/{job}")
    expect(names(page).nth(2)).to_have_text(f"{job}[7]")
    for typed, place, shown in (
        ("6", toasts(page), "1,5,7,100-160"),
        ("105", current(page), f"{job}[105]"),
    ):
        field(page, "Go to number").fill(typed)
        page.keyboard.press("Enter")
        expect(place).to_contain_text(shown)
    client.cancel(job)


def test_each_state_is_the_one_that_qstat_shows(cluster, client, page):
    jobs = {name: qsub(cluster, "sleep 600", "-N", f"is-{name}") for name in "HSR"}
    for job in jobs.values():
        until(lambda job=job: cluster.job(job).get("session_id"))
    cluster.run("qhold", jobs["H"])
    cluster.run("qrerun", jobs["H"])
    cluster.run("qsig", "-s", "suspend", jobs["S"])
    jobs["W"] = qsub(cluster, "true", "-N", "is-W", "-a", "203501010000")
    page.goto("/#/jobs?name=is-")
    expect(badges(page)).to_have_text(["Waiting", "Running", "Suspended", "Held"])
    assert [cluster.job(job)["job_state"] for job in jobs.values()] == list(jobs)
    expect(page.locator("tbody td.amount")).to_have_text(["", re.compile("s$"), "", ""])
    expect(page.locator(".figures")).to_contain_text(re.compile("1 suspended.*1 held, 1 for later"))
    link(page, "Held").click()
    names(page).filter(has_text="is-H").click()
    expect(page.locator(".overview")).to_contain_text("Not running")
    expect(page.locator(".milestones")).not_to_contain_text("running")
    cluster.run("qdel", *jobs.values())


def test_terminal_codes_leave_no_litter(page):
    cases = {
        "\x1b[1mbold\x1b(B\x1b[m plain": "bold plain",
        "\x1b]0;title\x07a\x1b]8;;file:///x\x1b\\b\x1b]8;;\x1b\\": "ab",
        "work |\b/\b-\bdone\a": "work done",
        "10%\r\x1b[K100%\r\nnext\r": "100%\nnext",
        "a 0\nb 0\x1b[A\ra 9\n\rb 9": "a 9\nb 9",
        "\x1b7\x1b[?25l\x1b[38:5:1mx\x1b8\x0f\x1b[3": "x",
        "_\bu_\bl \x00": "ul \N{SYMBOL FOR NULL}",
    }
    printed = "async texts => texts.map((await import('./core/terminal.js')).printed)"
    assert page.evaluate(printed, list(cases)) == list(cases.values())


def test_a_failed_script_shows_its_two_streams_apart(cluster, page):
    page.goto(f"/#/jobs/{qsub(cluster, 'printf result; printf oops >&2; exit 3')}")
    expect(state(page)).to_have_text("Failed")
    expect(output(page)).to_have_text("result")
    expect(errors(page)).to_have_text("oops")


def current(page):
    return page.locator("tr.current .opener")


@pytest.fixture(scope="module")
def many(client):
    """The names of 120 jobs, newest first."""
    forms = [NewJob(name=f"many-{number}") for number in range(120)]
    client.create_jobs(forms)
    return [form.name for form in reversed(forms)]


@pytest.mark.slow
def test_newer_undoes_older_also_after_a_reload(many, page):
    page.goto("/#/jobs?name=many-")
    for turn, first in (("Older", 50), ("Older", 100), ("Newer", 50), ("Newer", 0)):
        expect(names(page).first).to_be_visible()
        button(page, turn).click()
        expect(names(page).first).to_have_text(many[first])
        if first == 100:
            page.reload()


@pytest.mark.slow
def test_tab_passes_over_the_rows_and_the_arrows_reach_them(many, page):
    page.goto("/#/jobs?name=many-")
    expect(names(page)).to_have_count(50)
    field(page, "Select all on this page").focus()
    for key in ("Tab", "Tab", "ArrowDown", "ArrowLeft", "Space", "ArrowRight"):
        page.keyboard.press(key)
    expect(names(page).nth(1)).to_be_focused()
    expect(page.locator("tbody tr:has(:checked) .opener")).to_have_text([many[1]])
    for key in ("ArrowLeft", "Space", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(button(page, "Older")).to_be_focused()
    page.keyboard.press("]")
    expect(names(page).first).to_have_text(many[50])


@pytest.mark.slow
def test_back_returns_to_the_place_in_the_list(many, page):
    page.goto("/#/jobs?name=many-")
    for way_back in (page.go_back, page.get_by_label("Breadcrumb").get_by_role("link").click):
        names(page).nth(40).click()
        expect(state(page)).to_be_visible()
        assert page.evaluate("scrollY") == 0
        way_back()
        expect(names(page).nth(40)).to_be_in_viewport()


@pytest.mark.slow
def test_a_toast_covers_no_button(many, page):
    page.goto("/#/jobs?name=many-")
    expect(names(page)).to_have_count(50)
    page.get_by_role("checkbox").nth(1).check()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.evaluate("async () => (await import('./parts/overlays.js')).toast('No', 'failed')")
    strip = toasts(page).bounding_box()
    for name in ("Older", "Cancel"):
        box = button(page, name).bounding_box()
        assert box["y"] + box["height"] <= strip["y"]
    page.evaluate("scrollTo(0, 400)")
    box = button(page, "Cancel").bounding_box()
    assert box["y"] + box["height"] <= strip["y"]


@pytest.mark.slow
def test_the_owner_filter_knows_owners_beyond_the_page(cluster, page, users):
    qsub(cluster, "true", "-N", "theirs", user=users[0])
    page.goto("/#/jobs?name=absent")
    page.reload()
    field(page, "Owner").select_option(users[0])
    field(page, "Name or job number").fill("")
    expect(names(page)).to_have_text(["theirs"])
    field(page, "Owner").select_option(label="Someone else…")
    field(page, "User name").fill("long-gone")
    page.keyboard.press("Enter")
    expect(field(page, "Owner")).to_have_value("long-gone")


@pytest.mark.slow
def test_next_subtask_keeps_to_the_filter_across_pages(cluster, client, page):
    job = qsub(cluster, "true", "-h", "-t", "1-200")
    cluster.run("qdel", "-t", "2-200:2", f"{job}[]")
    page.goto(f"/#/jobs/{job}.1.98?state=Canceled")
    expect(current(page)).to_have_text(f"{job}[98]")
    for step, index in (("Next", 100), ("Next", 102), ("Previous", 100), ("Previous", 98)):
        button(page, f"{step} subtask").click()
        expect(current(page)).to_have_text(f"{job}[{index}]")
        expect(badges(page)).to_have_text(["Canceled"] * 50)
    client.cancel(job)


@pytest.mark.slow
def test_held_members_are_shown_as_held_and_released(cluster, page):
    job = qsub(cluster, "true", "-h", "-t", "1-3")
    cluster.run("qrls", "-t", "1", f"{job}[]")
    page.goto(f"/#/jobs/{job}.1.2")
    expect(badges(page)).to_have_text(["Finished", "Held", "Held"])
    expect(state(page)).to_have_text("Held")
    button(page, "Release subtask").click()
    expect(badges(page)).to_have_text(["Finished", "Finished", "Held"])
    button(page, "Release").click()
    expect(state(page)).to_have_text("Finished")


@pytest.mark.slow
def test_a_job_of_one_task_says_why_it_failed(client, page):
    page.goto(f"/#/jobs/{start(client, 'lone', 'exit 7')}")
    expect(reason(page)).to_contain_text("exited with code 7")


@pytest.mark.slow
def test_a_waiting_job_has_one_start_in_the_readers_zone_or_the_reason_for_none(
    cluster, browser, web, client
):
    whole = "-l", "nodes=2:ppn=4"
    with visit(browser, web, timezone_id="Asia/Kathmandu") as page:
        sign_in(page, web)
        for limit in (("-l", "walltime=2:00:00"), ()):
            jobs = [qsub(cluster, "sleep 600", *whole, *limit) for _ in "12"]
            cluster.wait(jobs[0], "R")
            page.goto(f"/#/jobs/{jobs[1]}")
            expect(reason(page)).to_contain_text("in line")
            times = re.findall(r"\b\d\d:\d\d\b", reason(page).inner_text())
            if limit:
                at = client.job(jobs[1]).outlook.start_at
                assert times == [f"{at.astimezone(timezone(timedelta(minutes=345))):%H:%M}"]
            else:
                expect(reason(page)).to_contain_text("have no walltime")
            cluster.run("qdel", *reversed(jobs))


@pytest.mark.slow
def test_a_sweep_among_other_tasks_opens_with_a_click(client, page):
    tasks = [NewTask("true"), NewTask("echo *", name="wide", sweep=Sweep(1, 2))]
    page.goto(f"/#/jobs/{client.create_job(NewJob(tasks=tasks)).job_id}")
    link(page, "wide").click()
    expect(names(page)).to_have_text(["echo 1", "echo 2"])
