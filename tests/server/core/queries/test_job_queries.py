from datetime import UTC

from tests.support.server import ANA, BEN, ref
from torsion.formats.torque.listings.job_tables import BriefTable
from torsion.formats.torque.listings.jobs import ListingOptions
from torsion.model.errors import Code
from torsion.model.reasons import because
from torsion.protocol.client.requests import Comparison, JobFilter
from torsion.protocol.scheduler import PendingReasons
from torsion.server.core.queries.job_queries import PAGE_ROWS


def test_pages_are_bounded_and_together_list_everything_once(server):
    server.submit()
    server.submit(array="1-1200")
    server.submit()
    ids, cursor, commits = [], (0, 0), server.commits
    while cursor is not None:
        page = server.page(members=True, cursor=cursor)
        assert len(page.rows) <= PAGE_ROWS
        ids, cursor = ids + [row.id for row in page.rows], page.cursor
    assert ids == ["1.head", *(f"2[{n}].head" for n in range(1, 1201)), "3.head"]
    server.wait(0)
    assert server.commits == commits


def test_other_users_jobs_are_hidden_and_their_secrets_always(server):
    number = server.submit(submit_args="-v TOKEN=s3cret")
    assert server.page(BEN).rows == []
    assert server.page(BEN, jobs=(ref(number),)).refusals[0].code is Code.UNAUTHORIZED
    server.qmgr("set server query_other_jobs = True")
    theirs, own = server.page(BEN, variables=True), server.page(ANA, variables=True)
    assert (theirs.rows[0].job.spec.submit_args, theirs.readable) == ("", frozenset())
    assert (own.rows[0].job.spec.submit_args, own.readable) == ("-v TOKEN=s3cret", {number})


def test_an_unknown_id_does_not_hide_the_others(server):
    server.submit()
    page = server.page(jobs=(ref(9), ref(1)))
    assert [row.id for row in page.rows] == ["1.head"]
    assert [(each.code, each.subject) for each in page.refusals] == [(Code.UNKNOWN_JOB, "9.head")]


def test_a_finished_job_leaves_the_listing_but_answers_to_its_id(server):
    number = server.submit()
    server.finish(number, 3)
    server.wait(299)
    assert len(server.page().rows) == 1
    server.wait(1)
    assert server.page().rows == []
    assert server.status(number) == ("C", 3)


def test_resources_are_compared_as_amounts(server):
    server.submit("mem=900mb")
    server.submit("mem=2gb")
    where = JobFilter(comparisons=(Comparison("mem", "gt", "1g"),))
    assert [row.id for row in server.page(where=where).rows] == ["2.head"]


def test_a_waiting_jobs_comment_is_always_current_and_costs_no_write(server):
    number = server.submit()
    commits = server.commits
    server.tell("", PendingReasons({server.state.jobs[number].shape: because("all_busy")}))
    assert server.comment(number) == "all busy"
    server.wait(10, silent=["scheduler"])
    assert "the scheduler is not running" in server.comment(number)
    assert server.commits == commits
    server.qmgr("set server scheduling = False")
    assert "scheduling is turned off" in server.comment(number)
    server.qmgr("set queue batch started = False")
    assert "qstart batch" in server.comment(number)


def test_only_an_arrays_next_member_is_promised_a_start(server):
    number = server.submit(array="1-20")
    busy = because("nodes_busy", wanted="1 slot")
    booked = because("nodes_busy_until", wanted="1 slot", start_at=server.state.now + 600)
    shape = server.state.jobs[number].shape
    server.tell("", PendingReasons(by_shape={shape: busy}, by_job={number: booked}))
    assert [server.row(f"{number}[{member}]").reason for member in (1, 20)] == [booked, busy]


def test_a_brief_page_says_of_each_job_what_its_row_does(server):
    server.finish(server.submit(), 3)
    server.start(server.submit())
    server.submit(hold=True)
    server.submit(array="1-5")
    server.start(server.submit(array="1-5"))
    table, page = (
        BriefTable(ListingOptions(UTC, pro=True), wide=False, percent=False),
        server.page(),
    )
    brief = server.page(brief=True)
    assert (brief.rows, len(brief.lines)) == ([], 5)
    assert list(map(table.line, brief.lines)) == [table.row(row, page) for row in page.rows]
    page, brief = server.page(members=True), server.page(members=True, brief=True)
    assert list(map(table.line, brief.lines)) == [table.row(row, page) for row in page.rows]
    assert server.page(BEN, brief=True).lines == []
    held = server.page(brief=True, where=JobFilter(states="H"))
    assert [line.id for line in held.lines] == ["3.head"]


def test_a_search_for_running_members_pauses_among_arrays_that_have_none(server, monkeypatch):
    monkeypatch.setattr("torsion.server.core.queries.job_queries._PAGE_VISITS", 30)
    *_, last = (server.submit(array="1-3") for _ in range(25))
    server.start(last)
    pages, cursor = [], (0, 0)
    while cursor:
        page = server.page(members=True, where=JobFilter(states="R"), cursor=cursor)
        pages, cursor = [*pages, [row.id for row in page.rows]], page.cursor
    assert pages == [[], [], ["25[1].head"]]
