"""qstat: its options, and its views of queues and the server."""

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.torque.cluster.qstat_jobs import show_jobs, size_unit
from torsion.commands.torque.cluster.server_info import check_server, describe, queue_named
from torsion.formats.torque.listings import queues
from torsion.formats.torque.listings.documents import Attributes, JsonDocument, delimited, full
from torsion.model.cluster.settings import Queue
from torsion.model.errors import Failure, Refused
from torsion.model.text import one_line
from torsion.protocol.client.replies import Description

# What may go with each view that is not of jobs.
_COMPANIONS = {
    "-q": ("-G", "-M", "-e"),
    "-Q": ("-f", "-F", "-D", "-1", "-w", "-e"),
    "-B": ("-f", "-F", "-D", "-1", "-w"),
}


async def qstat(call: Call, arguments: Arguments) -> int:
    form = (arguments.value("-F") or "json").lower()
    if form not in ("json", "dsv"):
        raise Failure(f"-F takes json or dsv, not '{one_line(form)}'", 2)
    if "-D" in arguments and (form != "dsv" or not arguments.value("-D")):
        raise Failure("-D gives the delimiter of -F dsv; use both, as in -F dsv -D ,", 2)
    view = next((flag for flag in _COMPANIONS if flag in arguments), None)
    if view is None:
        return await show_jobs(call, arguments)
    for flag, _ in arguments.options:
        if flag != view and flag not in _COMPANIONS[view]:
            raise Failure(f"conflicting options: {flag} does not go with {view}", 2)
    server = await describe(call)
    if view == "-B":
        for name in arguments.operands:
            await check_server(call, name.removeprefix("@"))
        blocks = {server.server: queues.server_attributes(server)}
        await call.out(_full(server, "Server", blocks, arguments) or queues.server_table(server))
        return 0
    return await _show_queues(call, server, arguments)


async def _show_queues(call: Call, server: Description, arguments: Arguments) -> int:
    chosen: list[Queue] = []
    refusals: list[Refused] = []
    for operand in arguments.operands or ("",):
        name, _, host = operand.partition("@")
        try:
            await check_server(call, host)
            chosen += [queue_named(server, name)] if name else server.queues
        except Refused as refused:
            refusals.append(refused)
    chosen = [queue for queue in chosen if not (queue.routes and "-e" in arguments)]
    if "-q" in arguments and (chosen or not refusals):
        await call.out(queues.limits_table(server, chosen, size_unit(arguments)))
    elif chosen or "-F" in arguments:
        blocks = {queue.name: queues.queue_attributes(server, queue) for queue in chosen}
        text = _full(server, "Queue", blocks, arguments)
        await call.out(queues.counts_table(server, chosen) if text is None else text)
    for refusal in refusals:
        await call.err(f"qstat: {refusal} \n")
    return refusals[0].code.exit_status if refusals else 0


def _full(
    server: Description, kind: str, blocks: dict[str, Attributes], arguments: Arguments
) -> str | None:
    """Returns every attribute in the chosen format, or None if a table was asked for."""
    match (arguments.value("-F") or "").lower():
        case "json":
            document = JsonDocument(kind, server.server, server.version, server.now)
            members = "".join(document.member(*block) for block in blocks.items())
            return document.opening() + members + document.closing()
        case "dsv":
            mark = arguments.value("-D") or "|"
            return "".join(delimited(f"{kind}: {n}", each, mark) for n, each in blocks.items())
    if "-f" not in arguments:
        return None
    wrap = "-1" not in arguments and "-w" not in arguments
    return "".join(full(f"{kind}: {name}", each, wrap) for name, each in blocks.items())


COMMANDS = (
    Command(
        name="qstat",
        summary="show jobs, queues or the server",
        operands="[JOB | QUEUE | @SERVER]...",
        description="""\
Shows the jobs that you may see, or those named, or those in a queue. With none to show it prints
nothing. A job's comment, shown by -s and -f, says why it waits or how it ended.

The states are Q queued, H held, W waiting for its start time, R running, S suspended, E exiting
and C complete. A finished job stays in the listing for the server's keep_completed, and can be
named for as long as it is in the history.

With TORSION_DIALECT=pbspro, or the server's dialect set so, the flags and letters are PBS Pro's:
finished jobs are F and need -x or -H, and an array that has begun is B.

The exit status is 153 if a job is unknown, and 172 if a queue is.""",
        options=(
            Option("-a", "show more columns: nodes, slots, memory and times"),
            Option("-i", "as -a, for jobs that are not running"),
            Option("-r", "as -a, for running and suspended jobs"),
            Option("-u", "as -a, for the jobs of these users", "USER[,USER]..."),
            Option("-n", "as -a, with each job's nodes"),
            Option("-s", "as -a, with each job's comment"),
            Option("-f", "show every attribute"),
            Option("-1", "do not wrap the lines of -f, -n or -s"),
            Option("-t", "show each member of an array"),
            Option("-c", "leave out finished jobs"),
            Option("-e", "leave out routing queues"),
            Option("-x", "XML; with -F, or in PBS Pro's dialect, include the history"),
            Option("--xml", "XML, in either dialect"),
            Option("-F", "every attribute, as json or dsv", "FORMAT", ("json", "dsv")),
            Option("-D", "the delimiter of -F dsv, in place of |", "DELIMITER"),
            Option("-H", "as -a, for finished jobs, with those in the history"),
            Option("-J", "arrays only"),
            Option("-p", "show the percentage done: of an array, or of a job's walltime"),
            Option("-T", "as -a, with the estimated start of waiting jobs"),
            Option("-w", "wider columns, with no name cut; with -f, no wrapping"),
            Option("-l", "do not shorten the server's name in job ids; implies -w with -a"),
            Option("-G", "as -a, with sizes in gigabytes"),
            Option("-M", "as -a, with sizes in megawords of 8 bytes"),
            Option("-q", "show the queues' limits"),
            Option("-Q", "show the queues' job counts; with -f, their attributes"),
            Option("-B", "show the server's job counts; with -f, its attributes"),
            Option("-E", "there are no extensions, and only one server", refused=True),
            Option("-R", "there are no disk reservations; use -a", refused=True),
            Option("-C", "there is no condensed form; use -f", refused=True),
        ),
        examples=(
            ("qstat -s -u $USER", "your jobs, and why each one waits"),
            ("qstat -f 42", "all about job 42, also days after it ended"),
            ("qstat -f '43[]'", "which members of an array succeeded, and which failed"),
            ("qstat -x -F json", "every job, past and present, for a program to read"),
            ("qstat -q", "the queues and their limits"),
        ),
        run=qstat,
    ),
)
