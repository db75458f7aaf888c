"""tracejob: prints a job's events from the server's trace of it."""

import time
from collections import Counter

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.torque.cluster.paging import stream
from torsion.formats.torque.listings.traces import trace_heading, trace_line
from torsion.model.errors import Failure, Refused
from torsion.model.job.ids import JobRef
from torsion.model.text import one_line
from torsion.model.units import parse_count
from torsion.protocol.client.replies import Trace, TraceLine
from torsion.protocol.client.requests import ReadTrace

_SOURCES = {"-a": "A", "-s": "S", "-l": "L", "-m": "M"}
_MOST_REPEATS = 15
_TERMINAL_WIDTH = 80


async def tracejob(call: Call, arguments: Arguments) -> int:
    if not arguments.operands:
        raise Failure("name a job, as in `tracejob 42`", 2)
    width = _number(arguments, "-w", _TERMINAL_WIDTH if call.is_terminal(1) else 0)
    days, repeats = _number(arguments, "-n", 0), _number(arguments, "-c", _MOST_REPEATS)
    since = time.time() - days * 86400 if days else 0.0
    skipped = {source for flag, source in _SOURCES.items() if flag in arguments}
    status = 0
    for operand in arguments.operands:
        try:
            job = JobRef.parse(operand)
            trace = await call.ask(ReadTrace(job), Trace)
        except (ValueError, Refused) as error:
            status = status or (error.code.exit_status if isinstance(error, Refused) else 1)
            subject = f" {operand}" if isinstance(error, Refused) else ""
            if "-q" not in arguments:
                await call.err(one_line(f"tracejob: {error}{subject}") + "\n")
            continue
        lines = [line for line in trace.lines if line.at >= since and line.source not in skipped]
        lines = lines if "-z" in arguments else _without_excess(lines, repeats)
        of_array = "[]" in trace.id
        await call.out(trace_heading(trace.id))
        await stream(call, (trace_line(line, call.zone, width, of_array) for line in lines))
        if "-v" in arguments:
            await call.err(f"tracejob: {len(trace.lines) - len(lines)} lines were left out\n")
    return status


def _number(arguments: Arguments, flag: str, default: int) -> int:
    if (text := arguments.value(flag)) is None:
        return default
    try:
        return parse_count(text, least=1)
    except ValueError as error:
        raise Failure(f"{flag} {one_line(text)}: {error}", 2) from None


def _without_excess(lines: list[TraceLine], most: int) -> list[TraceLine]:
    """A message that keeps repeating is shown the first few times."""
    seen: Counter[tuple[str, int | None]] = Counter()
    kept = []
    for line in lines:
        seen[line.text, line.member] += 1
        if seen[line.text, line.member] <= most:
            kept.append(line)
    return kept


COMMANDS = (
    Command(
        name="tracejob",
        summary="show what happened to a job, and when",
        operands="JOB...",
        description="""\
Shows a job's life in order of time, from its submission to its end. It works on any host, for the
job's owner as well as for operators, for as long as the job is in the history.

The letter after the time gives the source: S the server, L the scheduler, M a node, and A the
accounting file.""",
        options=(
            Option("-n", "only the last DAYS days; the default is the job's whole life", "DAYS"),
            Option("-a", "leave out accounting records"),
            Option("-s", "leave out the server's lines"),
            Option("-l", "leave out the scheduler's lines"),
            Option("-m", "leave out the nodes' lines"),
            Option("-w", "wrap at this width; the default is 80 on a terminal", "COLUMNS"),
            Option("-c", "show a repeated message this often; the default is 15", "COUNT"),
            Option("-z", "show every repeat"),
            Option("-q", "print no errors"),
            Option("-v", "say how many lines were left out"),
            Option("-p", "traces come from the server, not from files", "HOME", refused=True),
            Option("-f", "lines have no event type; use -a, -s, -l or -m", "TYPE", refused=True),
        ),
        examples=(
            ("tracejob 42", "the life of job 42"),
            ("tracejob -a '43[7]'", "that of one member of an array, without accounting records"),
        ),
        run=tracejob,
    ),
)
