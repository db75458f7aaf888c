"""qselect: prints the ids of the jobs that match."""

import re
from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.torque.cluster.paging import job_pages, stream
from torsion.commands.torque.cluster.server_info import chosen_dialect, describe
from torsion.formats.torque.submission.values import parse_date_time, parse_priority
from torsion.model.cluster.attributes import split_list
from torsion.model.errors import Failure
from torsion.model.job.job import JobState
from torsion.model.resources.resource_names import normalize_all
from torsion.model.text import one_line
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Comparison, JobFilter, ListJobs

_OPERATOR = r"\.(eq|ne|ge|gt|le|lt)\."
_BOUND = re.compile(rf"(?:{_OPERATOR})?(.*)", re.IGNORECASE | re.DOTALL)
_RESOURCE = re.compile(rf"([\w-]+)(?:{_OPERATOR}|=)(.+)", re.IGNORECASE)
# PBS Pro's letters too. No job here is ever in transit, moved, or suspended by a keyboard.
_STATES = {state.value: state.value for state in JobState} | {"F": "C", "X": "C", "B": "R"}
_NEVER = "TMU"


async def qselect(call: Call, arguments: Arguments) -> int:
    if arguments.operands:
        raise Failure(f"takes only options, not '{one_line(arguments.operands[0])}'", 2)
    server = await describe(call)
    where = _filter(call, arguments, server)
    pro = (chosen_dialect(call) or server.settings.text("dialect")) == "pbspro"
    with_history = "-x" in arguments or "-H" in arguments
    states = _states(arguments)
    if "-H" in arguments:
        states &= {"C"}
    elif pro and not with_history:
        states -= {"C"}
    if not states:
        return 0
    members = "-T" in arguments or not (pro or "-J" in arguments)
    where, project = replace(where, states="".join(sorted(states))), arguments.value("-P")
    query = ListJobs(where=where, members=members, brief=project is None)
    for history in (True, False) if with_history and "C" in states else (False,):
        async for page in job_pages(call, replace(query, history=history)):
            ids = [row.id for row in page.rows if project in (None, row.job.spec.project)]
            ids += (line.id for line in page.lines)
            await stream(call, (f"{each}\n" for each in ids))
    return 0


def _states(arguments: Arguments) -> set[str]:
    typed = arguments.value("-s")
    letters = set(_STATES if typed is None else typed.upper().replace(",", ""))
    if not letters or letters - {*_STATES, *_NEVER}:
        raise Failure(f"-s {one_line(typed or '')}: choose among {''.join(JobState)}", 2)
    return {_STATES[letter] for letter in letters if letter in _STATES}


def _filter(call: Call, arguments: Arguments, server: Description) -> JobFilter:
    # An unset shell variable must not turn `qdel $(qselect -N "$name")` on every job.
    for flag, value in arguments.options:
        if flag in ("-N", "-A", "-u", "-q", "-h", "-l", "-P") and not split_list(value):
            raise Failure(f"{flag} has an empty value", 2)
    holds, rerunnable = arguments.value("-h") or "", arguments.value("-r")
    if not re.fullmatch("n|[uos]*", holds):
        raise Failure(f"-h {one_line(holds)}: write n, or some of u, o and s", 2)
    if rerunnable not in (None, "y", "n"):
        raise Failure(f"-r {one_line(rerunnable or '')}: write y or n", 2)
    users = split_list(",".join(arguments.values("-u")))
    return JobFilter(
        queue=arguments.value("-q") or "",
        users=tuple(users),
        name=arguments.value("-N") or "",
        account=arguments.value("-A") or "",
        holds=holds,
        rerunnable=None if rerunnable is None else rerunnable == "y",
        arrays_only="-J" in arguments,
        execution_only="-e" in arguments,
        comparisons=tuple(_comparisons(call, arguments, server)),
    )


def _comparisons(call: Call, arguments: Arguments, server: Description) -> Iterator[Comparison]:
    for flag, text in arguments.options:
        try:
            if flag == "-l":
                yield from (_on_resource(each, server) for each in split_list(text))
            elif flag in ("-a", "-p") and (bound := _BOUND.fullmatch(text)):
                operator = (bound[1] or "eq").lower()
                if flag == "-p":
                    yield Comparison("priority", operator, str(parse_priority(bound[2])))
                else:
                    at = parse_date_time(bound[2], datetime.now(call.zone))
                    yield Comparison("not_before", operator, str(int(at)))
        except ValueError as error:
            raise Failure(one_line(f"{flag} {text}: {error}"), 2) from None


def _on_resource(text: str, server: Description) -> Comparison:
    if not (match := _RESOURCE.fullmatch(text)):
        raise ValueError("write RESOURCE.OP.VALUE, such as walltime.gt.24:00:00")
    known = server.settings.items("extra_resc")
    for configured in (server.settings, *server.queues):
        known += configured.each("resources_available")
    ((name, value),) = normalize_all({match[1]: match[3]}, known).items()
    return Comparison(name, (match[2] or "eq").lower(), value)


COMMANDS = (
    Command(
        name="qselect",
        summary="print the ids of the jobs that match",
        operands="",
        description="""\
Prints one id a line, for the jobs that you may see and that meet every condition. The members of
an array are listed one by one, except with -J or in PBS Pro's dialect.

OP is one of .eq. .ne. .ge. .gt. .le. and .lt., and is .eq. if left out.""",
        options=(
            Option("-u", "owned by one of these users", "USER[,USER]..."),
            Option("-s", "in one of these states", "STATES", tuple(JobState)),
            Option("-q", "in this queue", "QUEUE"),
            Option("-N", "with this name", "NAME"),
            Option("-A", "with this account", "ACCOUNT"),
            Option("-P", "with this project", "PROJECT"),
            Option("-h", "with exactly these holds: n, or some of u, o and s", "HOLDS"),
            Option("-r", "rerunnable, or not", "y|n", ("y", "n")),
            Option("-l", "whose resources compare so", "RESOURCE.OP.VALUE[,...]"),
            Option("-p", "whose priority compares so", "[OP]PRIORITY"),
            Option("-a", "whose start time, from qsub -a, compares so", "[OP]DATE_TIME"),
            Option("-e", "in an execution queue"),
            Option("-J", "arrays only, each as a whole"),
            Option("-T", "list the members of arrays"),
            Option("-x", "include the history"),
            Option("-H", "finished jobs only, with those in the history"),
            Option("-c", "jobs are never checkpointed", "INTERVAL", refused=True),
            Option("-t", "read the times from `qstat -x -F json`", "TIME", refused=True),
        ),
        examples=(
            ("qselect -u $USER -s Q | xargs -r qdel", "delete your jobs that have not started"),
            ("qselect -l walltime.gt.24:00:00", "the jobs that ask for more than a day"),
        ),
        run=qselect,
    ),
)
