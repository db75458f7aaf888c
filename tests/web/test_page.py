"""The Job Manager in Chromium. Every visit also checks that nothing loads from outside."""

import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.browser import sign_in, visit
from tests.support.paths import CHECKOUT
from tests.support.web import Web
from tests.web.locators import button, field, link, names, output, start, state
from torsion.client import State, Sweep

SHARE = r"\\head\Applications"
HOSTILE = "<img/src=x/onerror=alert(1)></code><script>alert(2)</script>"


@pytest.fixture(scope="module", autouse=True)
def _share(cluster):
    shutil.copy(CHECKOUT / "examples/asian_options", cluster.work)
    cluster.qmgr(f'set server path_map += "{SHARE}={cluster.work}"')


def test_the_fourth_subtask_of_the_asian_option_is_the_run_for_1_03(cluster, page):
    link(page, "New job").click()
    field(page, "Command line").fill("asian_options 1.0*")
    field(page, "Working directory").fill(f'"{SHARE}"')  # as Windows copies a path
    expect(page.locator(".expansions code")).to_have_text(
        [f"asian_options 1.0{digit}" for digit in range(10)]
    )
    button(page, "Submit 10 subtasks").click()

    expect(state(page)).to_have_text("Finished")
    names(page).nth(3).click()

    expected = cluster.run("./asian_options", "1.03").stdout
    assert expected.startswith("interest 1.03 ")
    expect(output(page)).to_have_text(expected)
    assert page.url.endswith(".1.4")
    link(page, "Timeline").click()
    expect(page.get_by_label("Events, oldest first")).to_contain_text("Job Queued")


def test_bad_input_is_refused_at_its_field_and_creates_nothing(client, page):
    before = [job.id for job in client.jobs()]
    link(page, "New job").click()
    page.get_by_text("Resources, files and more").click()
    field(page, "Command line").fill("echo *")
    field(page, "Working directory").fill(SHARE)
    for typed, label, cause, good in (
        ("ten", "From", "whole number", "5"),
        ("2", "To", "the range 5-2 runs backwards", "9"),
        (r"D:\results\*.txt", "Output file", "path_map does not cover", ""),
        ("99", "Cores for each", "cannot locate feasible nodes", ""),
    ):
        field(page, label).fill(typed)
        page.keyboard.press("Enter")
        expect(field(page, label)).to_have_accessible_description(re.compile(cause, re.I))
        expect(page.locator(".job-form .primary")).to_be_enabled()
        field(page, label).fill(good)
    assert [job.id for job in client.jobs()] == before


def test_names_commands_and_output_stay_text(cluster, client, page):
    job = start(client, HOSTILE, f"printf '%s\\033[31m\\001' '{HOSTILE}' # *", Sweep(1, 2))
    cluster.run("pbsnodes", "-N", HOSTILE, "node1")
    for address, place, text in (
        ("jobs", names(page).first, HOSTILE),
        (f"jobs/{job}.1.2", output(page), f"{HOSTILE}\N{SYMBOL FOR START OF HEADING}"),
        (f"jobs/{job}/timeline", page.get_by_label("Events, oldest first"), HOSTILE),
        ("nodes?node=node1", page.get_by_role("region", name="node1"), HOSTILE),
        (f"jobs?user={HOSTILE}", field(page, "Owner"), HOSTILE),
    ):
        page.goto(f"/#/{address}")
        expect(place).to_contain_text(text)
        assert page.locator("main img, main script").count() == 0


@pytest.fixture
def other_site():
    """Another port of the same host, to which a browser does send the session's cookie."""

    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_another_site_cannot_act_for_someone_who_is_signed_in(web, client, page, other_site):
    job = start(client, "precious", hold=True)
    target = f"{web.url}/api/v1/jobs/{job}/cancel"
    other = page.context.new_page()
    other.goto(other_site)
    other.set_content(f'<form method=post action="{target}"><button>Win</button></form>')

    with_a_key = """url => fetch(url, {
        method: "POST", credentials: "include", headers: { "X-Torsion-Key": "00" },
    }).then(() => "sent", () => "blocked")"""
    assert other.evaluate(with_a_key, target) == "blocked"
    with other.expect_response(target) as posted:
        button(other, "Win").click()

    assert "torsion-" in posted.value.request.header_value("cookie")
    assert posted.value.status == 403
    assert client.job(job).state is State.QUEUED


def test_a_sweep_is_submitted_and_read_by_keyboard_alone(page):
    press = page.keyboard.press
    page.keyboard.type("gs")
    expect(field(page, "Command line")).to_be_focused()
    page.keyboard.type("echo keys *")
    press("Tab")
    page.keyboard.type("8")
    press("Control+Enter")
    expect(state(page)).to_have_text("Finished")
    expect(names(page)).to_have_text(["echo keys 8", "echo keys 9"])

    for key in ("ArrowDown", "ArrowDown", "Enter"):
        press(key)
    expect(output(page)).to_have_text("keys 9")
    press("Escape")
    expect(names(page).last).to_be_focused()

    subtask = page.url.rpartition("/")[2] + ".1"
    page.keyboard.type("gj")
    expect(field(page, "Name or job number")).to_be_visible()
    page.keyboard.type(f"/{subtask}\n")
    expect(output(page)).to_have_text("keys 8")


def test_the_list_is_live_and_filtered_and_acts_on_a_selection(cluster, client, page):
    field(page, "Name or job number").fill("BATCH-")
    expect(page.get_by_text("No job matches")).to_be_visible()
    first = start(client, "batch-a", hold=True)
    cluster.submit("exit 3", "-h", "-N", "batch-b")
    expect(names(page)).to_have_text(["batch-b", "batch-a"])
    expect(page.locator("tbody .reason").first).to_contain_text("Held by")

    field(page, "Select all on this page").check()
    button(page, "Release").click()
    expect(page.locator("tbody .badge")).to_have_text(["Failed", "Finished"])
    link(page, "Finished").click()
    expect(names(page)).to_have_text(["batch-a"])

    names(page).click()
    expect(page).to_have_url(re.compile(f"/jobs/{first}$"))
    page.get_by_label("Breadcrumb").get_by_role("link").click()
    expect(names(page)).to_have_text(["batch-a"])


def test_a_selection_is_canceled_children_first_and_requeued_parents_first(client, page):
    parent = start(client, "chain-a", "sleep 600")
    child = start(client, "chain-b", depend=f"afterany:{parent}")
    posted = []
    page.on("request", lambda sent: sent.method == "POST" and posted.append(sent.url))
    field(page, "Name or job number").fill("chain-")
    expect(names(page)).to_have_text(["chain-b", "chain-a"])

    field(page, "Select all on this page").check()
    button(page, "Cancel").click()
    button(page, "Cancel 2 jobs").click()
    expect(page.locator("tbody .badge")).to_have_text(["Canceled", "Canceled"])
    field(page, "Select all on this page").check()
    button(page, "Requeue").click()
    expect(page.locator("tbody .badge")).to_have_text(["Held", "Running"])

    assert [url.partition("/jobs/")[2] for url in posted] == [
        *(f"{job}/cancel" for job in (child, parent)),
        *(f"{job}/requeue" for job in (parent, child)),
    ]
    assert client.job(child).started_at is None
    for job in (child, parent):
        client.cancel(job)


def test_a_waiting_job_says_why_and_is_held_canceled_and_requeued(client, page):
    job = start(client, "capped", "sleep 60*", Sweep(0, 1), max_cores=1)
    page.goto(f"/#/jobs/{job}")
    reason = page.get_by_role("note", name="Reason")
    expect(reason.locator(".lead")).to_have_text(re.compile("^The job is using 1 of the 1 cores"))

    button(page, "Hold").click()
    expect(state(page)).to_have_text("Running, held")
    button(page, "Release").click()
    expect(state(page)).to_have_text("Running")
    button(page, "Cancel").click()
    button(page, "Keep it").click()
    assert client.job(job).state is State.RUNNING
    button(page, "Cancel").click()
    button(page, f"Cancel job {job}").click()
    expect(state(page)).to_have_text("Canceled")
    button(page, "Requeue").click()
    expect(state(page)).to_have_text("Running")
    client.cancel(job)


def test_a_link_works_once_and_leads_to_the_page_that_was_wanted(browser, web):
    address = web.torsion("web", "login")
    with visit(browser, web) as page:
        page.goto("/#/nodes")
        page.get_by_label("paste it here").fill(address)
        button(page, "Sign in").click()
        expect(page.get_by_role("heading", name="Nodes", exact=True)).to_be_visible()
        button(page, "Sign out").click()
        expect(page).to_have_url(f"{web.url}/#/jobs")
        expect(button(page, "Sign in")).to_be_visible()
        page.goto(address)
        expect(page.get_by_role("alert")).to_contain_text("link has been used")
        assert "login" not in page.url


@pytest.mark.slow
def test_a_script_from_windows_shows_its_output_as_it_runs_and_after(cluster, page):
    script = "#PBS -N wave\r\necho in $PBS_O_WORKDIR\r\n"
    script += 'until [ -e "$PBS_O_WORKDIR/go" ]; do sleep 0.1; done\r\necho the last line\r\n'
    page.goto("/#/new/script")
    upload = {"name": "wave.pbs", "mimeType": "text/plain", "buffer": script.encode("utf-8-sig")}
    page.get_by_label("take it from a file").set_input_files(upload)
    expect(field(page, "Script")).to_have_value(script.replace("\r", ""))
    field(page, "Working directory").fill(SHARE)
    button(page, "Submit the script").click()

    expect(page.get_by_role("heading", name="wave")).to_be_visible()
    expect(output(page)).to_contain_text(f"in {cluster.work}")
    (cluster.work / "go").touch()
    expect(output(page)).to_have_text(f"in {cluster.work}\nthe last line")


@pytest.mark.slow
def test_a_sweep_of_a_million_is_paged_and_copied_into_the_form(client, page):
    job = start(client, "million", "echo *", Sweep(1, 1_000_000), hold=True)
    page.goto(f"/#/jobs/{job}")
    button(page, "Next").click()
    expect(names(page).first).to_have_text("echo 51")
    field(page, "Go to number").fill("999,999")
    page.keyboard.press("Enter")
    expect(page.locator("tr.current .opener")).to_have_text("echo 999999")
    link(page, "Edit as new").click()
    expect(button(page, "Submit 1,000,000 subtasks")).to_be_visible()
    client.cancel(job)


@pytest.mark.slow
def test_the_heat_map_and_the_chart_follow_the_nodes(cluster, client, page):
    job = start(client, "warm", "sleep 60*", Sweep(0, 1), resources={"host": "node1"})
    cluster.run("pbsnodes", "-o", "-N", "new disk", "node2")
    link(page, "Nodes").click()
    expect(page.get_by_role("option", name="node1: busy, 2 of 4 cores")).to_be_visible()
    expect(page.get_by_role("option", name=re.compile("node2: offline.*new disk"))).to_be_visible()
    page.get_by_role("listbox").press("ArrowRight")
    expect(page.get_by_role("region", name="node1").get_by_role("link")).to_contain_text([str(job)])

    link(page, "Load").click()
    expect(page.locator("section", has_text="In service")).to_contain_text(
        re.compile(r"In use\s*2\s*In service\s*4")
    )
    expect(page.locator(".plot .line").first).to_have_attribute("d", re.compile("^M"))
    client.cancel(job)
    cluster.run("pbsnodes", "-c", "node2")


@pytest.mark.slow
def test_the_theme_follows_the_system_until_one_is_chosen(page):
    root, light, dark = page.locator("html"), "rgb(245, 246, 249)", "rgb(13, 16, 23)"
    expect(root).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(root).to_have_css("background-color", dark)
    button(page, "Switch to the light theme").click()
    page.reload()
    expect(root).to_have_css("background-color", light)


@pytest.mark.slow
def test_no_page_is_wider_than_a_phone(client, page):
    job = start(client, "w" * 200, f"echo {'w' * 300}*", Sweep(1, 60))
    client.wait(job, 120)
    page.set_viewport_size({"width": 360, "height": 700})
    parts = [f"jobs/{job}{part}" for part in (".1.4", "/timeline", "/details", "/use", "/pipeline")]
    for address in (*parts, "jobs", "nodes", "load", "new/sweep", "new/script"):
        page.goto(f"/#/{address}")
        page.reload()
        expect(page.locator("main .card").first).to_be_visible()
        expect(page.get_by_label("Loading")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address


@pytest.mark.slow
def test_someone_elses_job_shows_no_output_and_no_actions(cluster, browser, users):
    cluster.qmgr("set server query_other_jobs = True")
    owner, other = (Web(cluster, user) for user in users)
    job = start(owner.client, "theirs", "echo confidential")
    owner.client.wait(job, 120)
    with visit(browser, other) as page:
        sign_in(page, other)
        link(page, "theirs").click()
        expect(page.get_by_text(f"Only {users[0]} and the operators")).to_be_visible()
        assert "confidential" not in page.content()
        assert button(page, "Cancel").count() == 0


@pytest.mark.slow
def test_an_outage_is_shown_and_the_page_recovers(cluster, page):
    cluster.kill("torsion_web")
    expect(page.get_by_role("alert")).to_contain_text("Out of touch")
    cluster.up()
    expect(page.get_by_role("alert")).to_be_empty()
    expect(button(page, "Sign out")).to_be_visible()
