"""The day after a failure, in the browser: read why, change the request, and run it again."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import sign_in, visit
from tests.support.web import Web
from tests.web.locators import button, field, link, output, qsub, reason, state, toasts
from torsion.client import ApiError, NewJob, NewTask, State

pytestmark = pytest.mark.slow


def test_a_large_output_is_paged_searched_and_downloaded(cluster, page):
    job = qsub(cluster, "seq -f 'step %g' 50000; echo 'Loss: NaN'; seq 50000")
    page.goto(f"/#/jobs/{job}")
    expect(state(page)).to_have_text("Finished")
    expect(output(page)).to_have_text(re.compile(r"49999\n50000\n$"))
    button(page, "Start").click()
    expect(output(page)).to_have_text(re.compile(r"^step 1\nstep 2\n"))
    field(page, "Search stdout").fill("nan")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="50,001 Loss: NaN").click()
    expect(output(page)).to_have_text(re.compile(r"^Loss: NaN\n1\n"))
    with page.expect_download() as download:
        button(page, "Download stdout").click()
    assert download.value.suggested_filename == f"STDIN.o{job}"
    assert download.value.path().read_bytes() == (cluster.work / f"STDIN.o{job}").read_bytes()


def test_a_pipeline_is_drawn_and_repaired_with_a_longer_limit(cluster, client, page):
    first = qsub(cluster, "true", "-N", "fetch")
    slow = qsub(
        cluster,
        '[ "$PBS_WALLTIME" -gt 1 ] || sleep 600',
        "-N",
        "fit",
        "-l",
        "walltime=1",
        "-h",
        "-W",
        f"depend=afterok:{first}",
    )
    last = qsub(cluster, "true", "-N", "plot", "-W", f"depend=afterok:{slow}")
    client.release(slow)
    page.goto(f"/#/jobs/{last}/pipeline")
    boxes = page.get_by_role("group", name="Pipeline").locator(".badge")
    expect(boxes).to_have_text(["Finished", "Failed", "Canceled"])
    expect(page.locator(".graph > div > svg > path.failed")).to_have_count(1)

    button(page, f"Rerun job {slow}…").click()
    expect(field(page, "Time limit")).to_have_value("00:01:00")
    field(page, "Memory").fill("900tb")
    button(page, "Rerun").click()
    expect(field(page, "Memory")).to_have_accessible_description(re.compile("feasible"))
    field(page, "Memory").fill("128mb")
    button(page, "Rerun").click()
    expect(toasts(page)).to_contain_text(f"so does job {last}")
    expect(boxes).to_have_text(["Finished"] * 3)
    assert (client.subtask(first, 1).attempt, client.job(slow).resources["mem"]) == (1, "128mb")

    page.goto(f"/#/jobs/{slow}/use")
    expect(page.get_by_role("region", name="Use")).to_contain_text(
        re.compile("of 1m.*of 128 MB.*Next time")
    )


def test_a_job_that_a_requeue_of_its_parent_left_behind_is_revived(cluster, client, page):
    first = qsub(cluster, "test -e corrected", "-h", "-d", ".")
    second = qsub(cluster, "true", "-W", f"depend=afterok:{first}")
    last = qsub(cluster, "true", "-W", f"depend=afterok:{second}")
    client.release(first)
    page.goto(f"/#/jobs/{last}")
    expect(reason(page).get_by_role("button")).to_have_text([f"Rerun job {first}…"])

    (cluster.work / "corrected").touch()
    page.goto(f"/#/jobs/{first}/pipeline")
    expect(state(page)).to_have_text("Failed")
    button(page, "Requeue").click()
    button(page, f"Revive job {second}").dblclick()
    expect(page.locator(".graph .badge")).to_have_text(["Finished"] * 3)
    assert toasts(page).locator(".failed").count() == 0


def test_the_tasks_of_a_job_are_drawn_in_their_order(client, page):
    tasks = [NewTask("true", name="sum", depends_on=["Part"]), NewTask("true", name="part")]
    job = client.create_job(NewJob(tasks=tasks)).job_id
    page.goto(f"/#/jobs/{job}/pipeline")
    expect(page.locator(".graph bdi")).to_have_text(["part", "sum"])


def test_a_waiting_job_is_changed_and_moved_to_a_queue_that_allows_it(cluster, client, page):
    cluster.qmgr(
        "create queue short queue_type=Execution,enabled=True,started=True\n"
        "set queue short resources_max.walltime = 01:00:00"
    )
    job = qsub(cluster, "true", "-h", "-q", "short", "-l", "walltime=00:30:00,mem=64mb")
    page.goto(f"/#/jobs/{job}")
    button(page, "Change…").click()
    field(page, "Priority").press("Escape")
    button(page, "Change…").click()
    for label, typed in (("Time limit", "05:00:00"), ("Memory", ""), ("Priority", "-5")):
        field(page, label).fill(typed)
    button(page, "Change the job").click()
    expect(field(page, "Time limit")).to_have_accessible_description(re.compile("at most 01:00:00"))
    field(page, "Queue").select_option("batch")
    button(page, "Change the job").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    changed = client.job(job)
    assert (changed.queue, changed.priority, changed.state) == ("batch", -5, State.QUEUED)
    assert (changed.resources["walltime"], changed.resources.get("mem")) == ("05:00:00", None)


def test_only_an_operator_takes_a_node_offline_and_brings_it_back(cluster, browser, page, users):
    page.goto("/#/nodes?node=node2")
    button(page, "Take offline…").click()
    field(page, "Note").fill('new "disk", on order')
    button(page, "Take it offline").click()
    expect(page.get_by_role("option", name=re.compile("node2: offline"))).to_be_visible()
    assert 'new "disk", on order' in cluster.run("pbsnodes", "-ln").stdout

    web = Web(cluster, users[0])
    with pytest.raises(ApiError, match="needs operator rights"):
        web.client.bring_online("node2")
    with visit(browser, web) as theirs:
        sign_in(theirs, web)
        theirs.goto("/#/nodes?node=node2")
        expect(theirs.locator(".who")).to_be_visible()
        expect(theirs.get_by_role("region", name="node2")).to_contain_text("on order")
        assert button(theirs, "Bring back").count() == 0

    button(page, "Bring back").click()
    expect(page.get_by_role("option", name=re.compile("node2: idle"))).to_be_visible()
    assert cluster.run("pbsnodes", "-ln").stdout == ""


def test_a_user_sees_the_balance_of_their_account(start_cluster, browser, users):
    cluster = start_cluster(nodes=1)
    cluster.qmgr(f"create account chem users = {users[0]}\nset server account_budget.chem = 100")
    web = Web(cluster, users[0])
    cluster.wait(
        qsub(
            cluster,
            "sleep 600",
            "-A",
            "chem",
            "-l",
            "walltime=10:00:00,nodes=1:ppn=2",
            user=users[0],
        ),
        "R",
    )
    with visit(browser, web) as page:
        sign_in(page, web)
        expect(page.get_by_label("Budgets")).to_contain_text("80 of 100 slot-hours left")
        link(page, "New job").click()
        field(page, "Account").locator("option", has_text="chem").wait_for(state="attached")
        field(page, "Account").select_option("chem")
        expect(field(page, "Account")).to_have_accessible_description(re.compile("80 of 100"))
