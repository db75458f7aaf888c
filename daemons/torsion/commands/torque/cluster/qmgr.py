"""qmgr: its options, and --apply, through which the playbooks apply the inventory."""

import asyncio
from functools import cache

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.threads import thread_of
from torsion.commands.programs import Program
from torsion.commands.torque.cluster.qmgr_session import FAILED, GREETING, MODES, QmgrSession
from torsion.commands.torque.cluster.server_info import check_server
from torsion.formats.torque.config_text import MAX_SITE_BYTES
from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.formats.torque.qmgr_language import parse_declaration
from torsion.model.errors import Failure, Refused
from torsion.model.text import one_line
from torsion.protocol.client.replies import Done
from torsion.protocol.client.requests import Declare, QmgrCommand

_MOST_DIRECTIVES = 500_000
_USAGE, _NO_CONNECTION = 1, 3

_READERS = {"--nodes": parse_nodes_file, "--apply": parse_declaration}


async def qmgr(call: Call, arguments: Arguments) -> int:
    try:
        for server in arguments.operands:
            await check_server(call, server)
    except Refused as refused:
        advice = "to run a command, put it in quotes after -c"
        raise Failure(f"{refused.detail or refused}; {advice}", _NO_CONNECTION) from None
    try:
        if any(flag in arguments for flag in (*_READERS, "--dry-run")):
            async with _lock_of(call.caller.uid):
                return await _declare(call, arguments)
        return await _run_commands(call, arguments)
    except Refused as refused:
        raise Failure(one_line(str(refused)), FAILED) from None


async def _run_commands(call: Call, arguments: Arguments) -> int:
    session = QmgrSession.with_modes(call, call.caller.uid, arguments)
    if "-c" in arguments:
        await session.run("\n".join(arguments.values("-c")).encode(errors="surrogateescape"))
    elif call.is_terminal(0):
        modes = [flag for flag in MODES if flag in arguments]
        await call.exec_program(Program.QMGR_PROMPT, modes)
    else:
        await call.out(GREETING)
        await session.run(await call.read_stdin(MAX_SITE_BYTES + 1), "stdin")
    return session.status


@cache
def _lock_of(uid: int) -> asyncio.Lock:
    """One range in a nodes file can fill megabytes, so a user's declarations go one by one."""
    return asyncio.Lock()


async def _declare(call: Call, arguments: Arguments) -> int:
    if flag := next((flag for flag in ("-c", "-e", "-z") if flag in arguments), None):
        raise Failure(f"conflicting options: {flag} does not go with --apply", _USAGE)
    # A declaration covers everything, so one file alone would undo what the other had set.
    if "-n" not in arguments and not all(flag in arguments for flag in _READERS):
        raise Failure("give both --apply QMGR_FILE and --nodes NODES_FILE", _USAGE)
    directives: list[QmgrCommand] = []
    for flag, parse in _READERS.items():
        for path in arguments.values(flag):
            try:
                data = await call.read_file(path, MAX_SITE_BYTES + 1)
            except OSError as error:
                raise Failure(f"cannot read {one_line(path)}: {error.strerror}", FAILED) from None
            loop, thread = asyncio.get_running_loop(), thread_of(call.caller.uid)
            directives += await loop.run_in_executor(thread, parse, data, path)
            if len(directives) > _MOST_DIRECTIVES:
                over = f"the files are over the limit of {_MOST_DIRECTIVES} nodes and commands"
                raise Failure(f"{over}; name each file once", FAILED)
    if "-n" in arguments:
        return 0
    done = await call.ask(Declare(tuple(directives), dry_run="--dry-run" in arguments), Done)
    await call.out("".join(f"{one_line(line)}\n" for line in done.lines))
    await call.err("".join(f"qmgr: {one_line(warning)}\n" for warning in done.warnings))
    return 0


COMMANDS = (
    Command(
        name="qmgr",
        summary="show and change the server, its queues and its nodes",
        operands="[SERVER]",
        description="""\
Runs the commands given with -c, or on standard input, or typed at a prompt that keeps a history.
A command is `VERB OBJECT [NAME] [ATTRIBUTE = VALUE, ...]`; `qmgr -c help` says more. Anyone may
list and print. Changes need an operator or a manager, and take effect at once.

What `print server` shows loads again, here or on another cluster, and so does Torque's.

The exit status is 2 if any command failed, 1 for a wrong option or, with -a, wrong syntax, and 3
if the server cannot be reached.""",
        options=(
            Option("-c", "run this command", "COMMAND"),
            Option("-a", "stop at the first error"),
            Option("-e", "echo each command"),
            Option("-n", "only check the syntax, of commands or of --apply and --nodes"),
            Option("-z", "print no errors"),
            Option("--apply", "make the server agree with these commands, all or none", "FILE"),
            Option("--nodes", "with --apply, the nodes file", "FILE"),
            Option("--dry-run", "with --apply, print the differences and change nothing"),
        ),
        examples=(
            ("qmgr -c 'p s'", "print the queues and the server's settings"),
            ("qmgr -c 'set queue batch max_user_run = 20'", "change one attribute"),
            ("qmgr < saved.qmgr", "load a saved configuration"),
            ("qmgr -n --nodes nodes", "check a nodes file"),
        ),
        run=qmgr,
        usage_status=_USAGE,
        section=8,
    ),
)
