"""qstat's two tables of jobs: the default one, and the one of -a, -i, -r, -u, -n and -s."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from torsion.formats.reasons import sentence
from torsion.formats.torque.listings.documents import plain
from torsion.formats.torque.listings.jobs import ListingOptions, elapsed, is_summary
from torsion.model.cluster.hostnames import short_name
from torsion.model.job.job import Job, JobState
from torsion.model.job.naming import job_name_of
from torsion.model.job.run import Run
from torsion.model.resources.parsing import parse_request
from torsion.model.units import format_duration, format_size, parse_size
from torsion.protocol.client.job_summary import counts_of
from torsion.protocol.client.replies import JobLine, JobListing, JobRow

MISSING = " -- "
_UNIT_BYTES = {"gb": 1 << 30, "mw": 8 << 20}
_HOSTS_WIDTH = 77


@dataclass(frozen=True)
class BriefTable:
    options: ListingOptions
    wide: bool = False
    percent: bool = False

    def header(self, page: JobListing) -> str:
        used = "  % done" if self.percent else "Time Use"
        if self.wide:
            titles = f"{'Job ID':<30} {'Name':<30} {'User':<15} {used} S Queue"
            return f"{titles}\n{'-' * 30} {'-' * 30} {'-' * 15} -------- - -----\n"
        if self.options.pro:
            return (
                f"Job id            Name             User              {used} S Queue\n"
                "----------------  ---------------- ----------------  -------- - -----\n"
            )
        return (
            f"Job ID                    Name             User            {used} S Queue\n"
            "------------------------- ---------------- --------------- -------- - -----\n"
        )

    def row(self, row: JobRow, page: JobListing) -> str:
        job, letter = row.job, self.options.letter(row)
        if self.percent:
            used = _percent_done(row, page.now)
        else:
            used = format_duration(row.usage.cput) if row.usage else "0"
        return self._text(
            row.id, job_name_of(job, row.member), job.owner.user, used, letter, job.queue
        )

    def line(self, line: JobLine) -> str:
        used = "0" if line.cput is None else format_duration(line.cput)
        letter = self.options.letter_of_line(line)
        return self._text(line.id, line.name, line.user, used, letter, line.queue)

    def _text(self, job_id: str, name: str, user: str, used: str, state: str, queue: str) -> str:
        name = plain(name).replace(" ", "_")  # programs split these rows at blanks
        if self.wide:
            layout, user = "%-30s %-30s %-15s %8s %s %-15s\n", _user(user)
        elif self.options.pro:
            name = f"{name[:15]}*" if len(name) > 16 else name
            layout, user = "%-17s %-16s %-16s  %8s %s %-16s\n", _user(user, 16)
        else:
            if len(name) > 16:
                name = f"...{name[-13:][max(0, name[-13:].find('/')) :]}"
            layout, user = "%-26s %-16s %-15s %8s %s %-15.15s\n", _user(user, 15)
        return layout % (job_id, name, user, used, state, queue)


def _user(name: str, width: int | None = None) -> str:
    """Cuts the name as Torque does, but not one with a domain, whose first letters say nothing."""
    name = name.replace(" ", "_")
    return name if "@" in name or "\\" in name else name[:width]


def _percent_done(row: JobRow, now: float) -> str:
    """The percentage of an array's members that have ended, or of a job's walltime that is used."""
    if is_summary(row):
        counts = counts_of(row.job.tasks)
        return str(100 * counts.ended // (counts.total or 1))
    if row.state is JobState.COMPLETE:
        return "100"
    walltime = row.job.request.walltime
    return str(min(100, int(100 * elapsed(row, now) / walltime))) if walltime else "--"


@dataclass(frozen=True)
class DetailedTable:
    options: ListingOptions
    wide: bool = False
    hosts: bool = False
    comments: bool = False
    one_line: bool = False
    unit: str = ""  # gb or mw; otherwise memory is shown as it was asked for
    finished_times: bool = False  # how long finished jobs ran, which Torque leaves out
    starts: dict[int, float] | None = None  # estimates by job, in place of the elapsed time

    def header(self, page: JobListing) -> str:
        ident, user, queue, name = self._widths()
        left = f"{'Job ID':<{ident}} {'Username':<{user}} {'Queue':<{queue}} {'Jobname':<{name}}"
        rules = " ".join("-" * width for width in (ident, user, queue, name, 6, 5, 6, 9, 9, 1, 9))
        above, below = ("Elap", "Time") if self.starts is None else ("Est", "Start")
        return (
            f"\n{page.server}: {plain(page.comment)}\n"
            f"{' ' * len(left)}                     Req'd       Req'd       {above}\n"
            f"{left} SessID  NDS   TSK   Memory      Time    S   {below}\n{rules}\n"
        )

    def _widths(self) -> tuple[int, int, int, int]:
        return (30, 15, 15, 30) if self.wide else (23, 11, 8, 16)

    def row(self, row: JobRow, page: JobListing) -> str:
        job, run = row.job, row.run
        name = plain(job_name_of(job, row.member)).replace(" ", "_")
        if self.wide:
            left = f"{row.id:<30} {_user(job.owner.user):<15} {job.queue:<15} {name:<30}"
        else:
            ident = row.id if len(row.id) <= 23 else ".".join(row.id.split(".")[:2])
            left = f"{ident:<23} {_user(job.owner.user, 11):<11} {job.queue:<8.8} {name:<16.16}"
        session = (run and run.session) or MISSING
        asked = _asked(tuple(job.spec.resources.items()), job.spec.strict, self.unit)
        text = f"{left} {session:>6} {asked} {self.options.letter(row)} {self._time(row, page):>9}"
        lead = "   " if self.one_line else "\n   "
        if self.hosts:
            text += lead + (_hosts(run, wrap=not self.one_line) if run else MISSING)
        if self.comments:
            text += lead + (sentence(row.reason, self.options.zone) if row.reason else MISSING)
        return text + "\n"

    def _time(self, row: JobRow, page: JobListing) -> str:
        if self.starts is not None:
            return self._estimate(row.job, page.now) if row.run is None else MISSING
        if row.state is JobState.COMPLETE and not self.finished_times:
            return MISSING
        if row.run is None or row.state in (JobState.QUEUED, JobState.HELD, JobState.WAITING):
            return MISSING
        if "cput" in row.job.spec.resources:
            return format_duration(row.usage.cput if row.usage else 0)
        return format_duration(elapsed(row, page.now))

    def _estimate(self, job: Job, now: float) -> str:
        start = (self.starts or {}).get(job.number)
        if not start:
            return MISSING
        layout = "%a %H:%M" if start - now < 6 * 86400 else "%b %d"
        return datetime.fromtimestamp(start, self.options.zone).strftime(layout)


@lru_cache(maxsize=1024)
def _asked(items: tuple[tuple[str, str], ...], strict: bool, unit: str) -> str:
    """The columns NDS, TSK, Memory and Time."""
    resources = dict(items)
    request = parse_request(resources, strict=strict)
    nodes = request.pieces if "nodes" in resources or "select" in resources else MISSING
    memory = next(filter(None, map(resources.get, ("vmem", "pvmem", "pmem", "mem"))), "")
    if not memory and request.memory:
        memory = format_size(request.memory)
    time = resources.get("cput") or resources.get("walltime") or MISSING
    return f"{nodes:>5} {request.slots:>6} {in_unit(memory, unit) or MISSING:>9} {time:>9}"


def in_unit(size: str, unit: str) -> str:
    """Converts the size to gb or mw, rounding up."""
    return f"{-(-parse_size(size) // _UNIT_BYTES[unit])}{unit}" if size and unit else size


def _hosts(run: Run, wrap: bool) -> str:
    first, *rest = (f"{_label(part.node)}/{slot}" for part in run.parts for slot in part.slots)
    lines = [first]
    for entry in rest:
        if wrap and len(lines[-1]) + 1 + len(entry) >= _HOSTS_WIDTH:
            lines.append("")
        lines[-1] += f"+{entry}"
    return "\n   ".join(lines)


def _label(node: str) -> str:
    """A host that is known by its address has no short name."""
    return node if node[0].isdigit() else short_name(node)
