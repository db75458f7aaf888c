"""The commands that switch queues and stop the server: qenable, qdisable, qstart, qstop, qterm."""

from functools import partial

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.torque.cluster.server_info import check_server
from torsion.model.errors import Code, Failure, Refused
from torsion.model.text import one_line
from torsion.protocol.client.replies import Done
from torsion.protocol.client.requests import (
    Assignment,
    Configure,
    QmgrCommand,
    QmgrObject,
    Terminate,
)

_USAGE, _FAILED = 1, 2


async def _switch(name: str, change: Assignment, call: Call, arguments: Arguments) -> int:
    if not arguments.operands or "" in arguments.operands:
        raise Failure(f"name a queue, or @{call.server_name} for all of them", _USAGE)
    status = 0
    for destination in arguments.operands:
        queue, _, server = destination.partition("@")
        directive = QmgrCommand("set", QmgrObject.QUEUE, (queue or "@default",), (change,))
        try:
            await check_server(call, server)
            await call.ask(Configure((directive,)), Done)
        except Refused as refused:
            subject = "" if refused.code is Code.UNKNOWN_QUEUE else f" {destination}"
            await call.err(one_line(f"{name}: {refused}{subject}") + "\n")
            status = _FAILED
    return status


async def _qterm(call: Call, arguments: Arguments) -> int:
    mode = arguments.value("-t") or "quick"
    if mode != "quick":
        advice = "running jobs always go on; to end them first, use qstop and qdel"
        raise Failure(f"-t {one_line(mode)} is not supported, only -t quick: {advice}", _USAGE)
    try:
        for server in arguments.operands:
            await check_server(call, server.removeprefix("@"))
        await call.ask(Terminate(), Done)
    except Refused as refused:
        raise Failure(str(refused), _FAILED) from None
    return 0


def _queue_command(name: str, attribute: str, value: bool, summary: str, effect: str) -> Command:
    return Command(
        name=name,
        summary=summary,
        operands="QUEUE... | @SERVER",
        description=f"Sets each queue's `{attribute}` to {value}. {effect} It needs an operator.",
        options=(),
        examples=((f"{name} batch", "for one queue"), (f"{name} @default", "for every queue")),
        run=partial(_switch, name, Assignment(attribute, "=", str(value))),
        usage_status=_USAGE,
        section=8,
    )


COMMANDS = (
    _queue_command(
        "qenable", "enabled", True, "let queues accept jobs", "It accepts new jobs again."
    ),
    _queue_command(
        "qdisable",
        "enabled",
        False,
        "make queues refuse new jobs",
        "The jobs that are in it already still run.",
    ),
    _queue_command(
        "qstart", "started", True, "let the jobs in queues start", "Its jobs may start again."
    ),
    _queue_command(
        "qstop",
        "started",
        False,
        "keep the jobs in queues from starting",
        "It still accepts jobs, and those that are running go on.",
    ),
    Command(
        name="qterm",
        summary="stop the server",
        operands="[SERVER]",
        description="""\
Stops pbs_server. Running jobs go on and waiting jobs are kept; the server learns what happened
meanwhile when it is started again. It needs an operator.""",
        options=(Option("-t", "how to stop; quick is the only way", "TYPE", ("quick",)),),
        examples=(("qterm", "stop the server; `systemctl start pbs_server` starts it again"),),
        run=_qterm,
        usage_status=_USAGE,
        section=8,
    ),
)
