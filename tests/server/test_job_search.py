"""FindJobs gives each matching job once and in order, and ReadUse what an array's tasks used."""

import asyncio
from datetime import UTC
from itertools import product

import pytest
from msgspec.structs import replace

from tests.server.asking import asker
from tests.support.server import ANA, BEN, Server, ref
from torsion.commands.job_use import read_use
from torsion.formats.job_history import TableLayout
from torsion.formats.job_use import Spread, use_lines
from torsion.model.job.run import EndKind, Obit, Usage
from torsion.protocol.client.history import FindJobs
from torsion.protocol.client.requests import RerunJob
from torsion.protocol.client.task_views import Phase
from torsion.protocol.mom import PartReport
from torsion.server.queries import job_search


def found(server, query, who=ANA):
    numbers = []
    while True:
        page = server.query(query, who)
        numbers += [row.job.number for row in page.rows]
        if page.cursor is None:
            return numbers
        query = replace(query, cursor=page.cursor)


@pytest.mark.parametrize(("entries", "rows"), [(600, 200), (5, 2)])
def test_every_filter_finds_its_jobs_in_memory_and_in_the_history(
    server, monkeypatch, entries, rows
):
    monkeypatch.setattr(job_search, "_PAGE_ENTRIES", entries)
    monkeypatch.setattr(job_search, "MAX_NAMED_JOBS", rows)
    server.qmgr("set server query_other_jobs = True")
    jobs = {}
    for _, who, account, status in product(range(3), (ANA, BEN), ("", "chem"), (0, 1)):
        number = server.submit(who=who, account=account, name=f"step{status}")
        server.finish(number, status)
        jobs[number] = who.user, account, status, server.state.now
        server.wait(40 * status)
    assert server.history
    assert server.state.jobs
    middle = jobs[12][3]
    for query, admits in (
        (FindJobs(), lambda *_: True),
        (FindJobs(users=("ben",)), lambda user, *_: user == "ben"),
        (FindJobs(accounts=("chem",)), lambda _, account, *__: account),
        (FindJobs(users=("ana", "ben"), phases=(Phase.FAILED,)), lambda *job: job[2]),
        (FindJobs(names=("st*0",)), lambda *job: not job[2]),
        (FindJobs(ended_since=middle), lambda *job: job[3] >= middle),
        (FindJobs(ended_before=middle), lambda *job: job[3] < middle),
        (FindJobs(queues=("other",)), lambda *_: False),
    ):
        assert found(server, query) == [n for n in reversed(jobs) if admits(*jobs[n])], query
    waiting = [server.submit() for _ in range(7)]
    assert found(server, FindJobs(unfinished=True)) == [*reversed(waiting), *reversed(jobs)]


def test_others_jobs_are_not_found_while_they_are_hidden(server):
    server.qmgr("set server query_other_jobs = False")
    for who in (ANA, BEN):
        server.finish(server.submit(who=who))
    assert found(server, FindJobs()) == [1]
    assert "query_other_jobs is off" in server.query(FindJobs(users=("ben",))).detail


def finish(server, number, status, walltime, megabytes, **gpu_use):
    run = server.start(number)
    usage = Usage(walltime, walltime, megabytes << 20, **gpu_use)
    obit = Obit(EndKind.EXITED, status, usage=usage)
    node = server.state.runs[str(run)].parts[0].node
    server.tell(node, PartReport(run, f"spool-{node}", obit=obit))


def use_of(server, number):
    return asyncio.run(read_use(asker(server), server.row(number)))


def test_an_array_has_its_spread_and_a_request_that_covers_its_largest_task(server, monkeypatch):
    monkeypatch.setattr(job_search, "_PAGE_RUNS", 3)
    number = server.submit("ncpus=4,mem=4gb,walltime=10:00:00", array="1-10")
    assert use_of(server, number) is None
    for task in range(1, 11):
        finish(server, number, 0, 600 * task, 80 * task)
    server.wait(600)
    use = use_of(server, number)
    assert use.walltime == Spread(600, 3000, 5400, 6000)
    lines = dict(use_lines(server.row(number).job, use))
    assert lines["CPU"] == "25% of 4 cores; 1 would do"
    assert lines["Next time"] == "-l walltime=02:05:00,mem=1000mb"


@pytest.mark.parametrize(
    ("asked", "status", "suggested"),
    [
        ("mem=1gb", -10, {"mem": "2gb"}),
        ("mem=100mb", -10, {"mem": "200mb"}),
        ("walltime=1:00:00,signal=USR1@300", 0, {"mem": "1280mb"}),
        ("ncpus=2,pmem=512mb", -10, {"pmem": "1gb"}),
        ("select=1:ncpus=2:mem=1gb", -10, {"select": "1:ncpus=2:mem=2gb"}),
        ("walltime=10:00", -11, {"walltime": "00:20:00"}),
        ("mem=1gb", 1, {}),
    ],
)
def test_a_limit_that_killed_is_doubled_and_a_crash_suggests_nothing(
    server, asked, status, suggested
):
    finish(server, server.submit(asked), status, 603, 1000)
    assert use_of(server, 1).suggestion == suggested


def test_a_task_that_is_to_run_again_is_not_measured_by_its_failed_run(server):
    number = server.submit(array="1-2")
    finish(server, number, 0, 10, 1)
    finish(server, number, 1, 99, 1)
    server.ok(RerunJob(ref(number), failed_only=True))
    use = use_of(server, number)
    assert (use.walltime.most, use.suggestion) == (10, {})


def test_gpus_count_as_busy_or_idle_only_in_the_runs_that_were_sampled():
    server = Server("n1 np=4 gpus=2")
    number = server.submit("nodes=1:gpus=2", array="1-2")
    finish(server, number, 0, 3600, 1, gput=1800, gpu_mem=3 << 30)
    finish(server, number, 0, 3600, 1)
    row, use = server.row(number), use_of(server, number)
    said = dict(use_lines(row.job, use))["GPUs"]
    assert said == "held for 4.00 GPU-hours, 25% busy, at most 3gb of their memory"
    assert TableLayout(UTC, False).page([(row, use)]).splitlines()[1].split()[-2:] == ["2", "25%"]


@pytest.mark.parametrize(
    ("asked", "suggested"),
    [
        ("mem=1gb", "--time=00:13:00 --mem=500M"),
        ("select=1:ncpus=2,mem=1gb", "--time=00:13:00 --mem-per-cpu=250M"),
    ],
)
def test_a_job_from_sbatch_gets_its_suggestion_in_sbatchs_options(server, asked, suggested):
    finish(server, server.submit(asked, dialect="slurm"), 0, 600, 400)
    assert dict(use_lines(server.row(1).job, use_of(server, 1)))["Next time"] == suggested
