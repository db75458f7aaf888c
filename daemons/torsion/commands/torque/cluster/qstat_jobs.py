"""qstat's listings of jobs, printed a page at a time."""

from collections.abc import AsyncIterator, Iterator
from itertools import groupby

from msgspec.structs import replace

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments
from torsion.commands.torque.cluster.paging import job_pages, stream
from torsion.commands.torque.cluster.server_info import chosen_dialect, speaks_pro
from torsion.formats.torque.listings.job_layouts import (
    Delimited,
    Full,
    JobLayout,
    Json,
    Tabular,
    Xml,
)
from torsion.formats.torque.listings.job_tables import BriefTable, DetailedTable
from torsion.formats.torque.listings.jobs import ListingOptions, summary_of
from torsion.model.cluster.attributes import split_list
from torsion.model.errors import Code, Failure, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.model.text import one_line
from torsion.protocol.client.replies import JobListing, JobRow, Refusal
from torsion.protocol.client.requests import MAX_NAMED_JOBS, AskScheduler, JobFilter, ListJobs
from torsion.protocol.client.sched_queries import Rank, Ranking

_DETAILED = ("-a", "-i", "-r", "-u", "-n", "-s", "-G", "-M", "-H", "-T")
_TABLES_ONLY = ("-n", "-s", "-G", "-M", "-T", "-p")
_EXCLUSIVE = (("-a", "-i", "-r"), ("-i", "-r", "-H"), ("-c", "-H"), ("-G", "-M"), ("--xml", "-F"))
_STATES = {"-i": "EHQW", "-r": "RS", "-H": "C", "-c": "EHQRSW"}
_PRO_FINISHED_STATUS = 15139 % 256


async def show_jobs(call: Call, arguments: Arguments) -> int:
    _check(arguments)
    listing = _Listing(call, arguments)
    # A page names the dialect too, but these two flags need it before there is a page.
    if chosen_dialect(call) or "-x" in arguments or "-t" in arguments:
        listing.pro = await speaks_pro(call)
    return await listing.show()


def size_unit(arguments: Arguments) -> str:
    return "gb" if "-G" in arguments else "mw" if "-M" in arguments else ""


def _check(arguments: Arguments) -> None:
    detailed = [flag for flag in _DETAILED if flag in arguments]
    for group in (*_EXCLUSIVE, ("-p", *detailed[:1])):
        if len(given := [flag for flag in group if flag in arguments]) > 1:
            raise Failure(f"conflicting options: {given[0]} does not go with {given[1]}", 2)
    if "-1" in arguments and not any(flag in arguments for flag in ("-f", "-n", "-s", "-F", "-x")):
        raise Failure("-1 needs -f, -n or -s, whose lines it keeps whole", 2)
    if "-u" in arguments and not split_list(",".join(arguments.values("-u"))):
        raise Failure("-u needs the name of a user", 2)


class _Listing:
    def __init__(self, call: Call, arguments: Arguments) -> None:
        self.pro: bool | None = None
        self._call, self._arguments = call, arguments
        self._layout: JobLayout | None = None
        self._errors: dict[str, tuple[str, int]] = {}  # by subject: the message and exit status
        self._shown = False
        self._last_array = -1
        self._starts: dict[int, float] = {}

    async def show(self) -> int:
        self._form()
        async for query, page in self._pages():
            if self._layout is None:
                self.pro = page.dialect == "pbspro" if self.pro is None else self.pro
                self._layout = self._new_layout()
            for refusal in page.refusals:
                self._note(refusal)
            if "-T" in self._arguments:
                await self._estimate_starts(page)
            if self.pro and not self._with_history():
                unfinished = [line for line in page.lines if line.state is not JobState.COMPLETE]
                page = replace(page, lines=unfinished)
            await stream(self._call, self._layout.page(page, self._rows(query, page)))
        if self._layout:
            await stream(self._call, [self._layout.closing()])
        return await self._report()

    def _form(self) -> str:
        """Returns json, dsv, xml or full, or "" for a table."""
        arguments = self._arguments
        form = (arguments.value("-F") or "").lower()
        if "--xml" in arguments or ("-x" in arguments and not form and not self.pro):
            form = "xml"
        form = form or ("full" if "-f" in arguments else "")
        if form and (flag := next((each for each in _TABLES_ONLY if each in arguments), None)):
            raise Failure(f"conflicting options: {flag} is for tables, not the {form} form", 2)
        return form

    def _with_history(self) -> bool:
        return "-H" in self._arguments or ("-x" in self._arguments and self._form() != "xml")

    def _queries(self) -> Iterator[ListJobs]:
        arguments = self._arguments
        users = split_list(",".join(arguments.values("-u")))
        where = JobFilter(
            users=tuple(users),
            states=next((states for flag, states in _STATES.items() if flag in arguments), ""),
            arrays_only="-J" in arguments,
            execution_only="-e" in arguments,
        )
        form = self._form()
        brief = not form and not any(flag in arguments for flag in (*_DETAILED, "-p", "-t"))
        base = ListJobs((), where, "-t" in arguments, bool(form), brief=brief, outlines=not form)
        operands = arguments.operands or ("",)
        for are_ids, run in groupby(operands, key=lambda operand: operand[:1].isdigit()):
            if are_ids:
                jobs = tuple(self._parsed(run))
                for start in range(0, len(jobs), MAX_NAMED_JOBS):
                    yield replace(base, jobs=jobs[start : start + MAX_NAMED_JOBS])
                continue
            for destination in run:
                query = replace(base, where=replace(where, queue=destination))
                if self._with_history():
                    yield replace(query, history=True)
                yield query

    def _parsed(self, ids: Iterator[str]) -> Iterator[JobRef]:
        for text in ids:
            try:
                yield JobRef.parse(text)
            except ValueError as error:
                self._errors[text] = str(error), 1

    async def _pages(self) -> AsyncIterator[tuple[ListJobs, JobListing]]:
        for query in self._queries():
            try:
                async for page in job_pages(self._call, query):
                    yield query, page
            except Refused as refused:
                queue = query.where.queue
                unknown = refused.code is Code.UNKNOWN_QUEUE
                message = f"Unknown queue destination {queue}" if unknown else str(refused)
                self._errors[queue] = message, refused.code.exit_status

    async def _estimate_starts(self, page: JobListing) -> None:
        waiting = {row.job.number for row in page.rows if row.state is JobState.QUEUED}
        if not waiting:
            return
        try:
            question = AskScheduler(Rank(tuple(waiting), estimates=True))
            ranking = await self._call.ask(question, Ranking)
        except Refused as refused:
            self._errors["-T"] = f"no estimates: {refused}", refused.code.exit_status
            return
        self._starts.update({job: each.start_at for job, each in ranking.positions.items()})

    def _rows(self, query: ListJobs, page: JobListing) -> Iterator[JobRow]:
        hide_finished = self.pro and not self._with_history()
        add_summaries = self.pro and query.members and "-J" not in self._arguments
        named_members = {(job.number, job.member) for job in query.jobs}
        for row in page.rows:
            if hide_finished and row.job.ended:
                if query.jobs:
                    advice = "use -x or -H to obtain historical job information"
                    message = f"{row.id} Job has finished, {advice}"
                    self._errors[row.id] = message, _PRO_FINISHED_STATUS
                continue
            if add_summaries and row.member is not None and row.job.number != self._last_array:
                self._last_array = row.job.number
                if (row.job.number, row.member) not in named_members:
                    yield summary_of(row)
            self._shown = True
            yield row

    def _new_layout(self) -> JobLayout:
        arguments, form = self._arguments, self._form()
        view = ListingOptions(
            self._call.zone, bool(self.pro), json=form == "json", epochs=form == "xml"
        )
        match form:
            case "json":
                return Json(view)
            case "xml":
                return Xml(view)
            case "dsv":
                return Delimited(view, arguments.value("-D") or "|")
            case "full":
                # Nextflow looks for an array's members in `qstat -f -1` or `qstat -f QUEUE`.
                polled = "-1" in arguments or bool(arguments.operands)
                named = any(operand[:1].isdigit() for operand in arguments.operands)
                wrap = "-1" not in arguments and "-w" not in arguments
                return Full(view, wrap, with_members=polled and not named and "-t" not in arguments)
        if not any(flag in arguments for flag in _DETAILED):
            return Tabular(BriefTable(view, wide="-w" in arguments, percent="-p" in arguments))
        table = DetailedTable(
            view,
            wide="-w" in arguments or "-l" in arguments,
            hosts="-n" in arguments,
            comments="-s" in arguments,
            one_line="-1" in arguments,
            unit=size_unit(arguments),
            finished_times=view.pro or "-H" in arguments,
            starts=self._starts if "-T" in arguments else None,
        )
        return Tabular(table)

    def _note(self, refusal: Refusal) -> None:
        message = f"{refusal.code.text} {refusal.subject}"
        if refusal.code is not Code.UNKNOWN_JOB:
            message = f"{Refused(refusal.code, refusal.detail)} {refusal.subject}"
        self._errors[refusal.subject] = message, refusal.code.exit_status

    async def _report(self) -> int:
        if not self._errors:
            return 0
        messages, statuses = zip(*self._errors.values(), strict=True)
        await self._call.err("".join(f"qstat: {one_line(message)}\n" for message in messages))
        # Parsl polls every id that it ever submitted, and believes nothing from a qstat that fails.
        polled = self._form() == "json" and self._with_history() and self._shown
        if polled and set(statuses) == {Code.UNKNOWN_JOB.exit_status}:
            return 0
        return int(statuses[0])
