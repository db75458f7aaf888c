"""Runs one command inside trqauthd: parses it, and prints its help or its error."""

from collections.abc import Sequence

from torsion.commands.framework.call import Call, NoAnswer
from torsion.commands.framework.definition import Command
from torsion.commands.framework.manual import help_text, version_text
from torsion.commands.framework.parser import HELP, VERSION, UsageError, choose_verb, parse
from torsion.commands.relay import cannot_connect
from torsion.commands.torque.cluster.server_info import check_server
from torsion.model.errors import Failure, Refused
from torsion.model.text import one_line


async def run_command(command: Command, call: Call, words: Sequence[str]) -> int:
    """Returns the exit status."""
    try:
        command, words = choose_verb(command, words)
        arguments = parse(command, words)
        if HELP.flag in arguments or VERSION.flag in arguments:
            await call.out((help_text if HELP.flag in arguments else version_text)(command))
            return 0
        await _check_default_server(call)
        return await command.run(call, arguments)
    except (UsageError, Refused, Failure) as error:
        own = command.conventions
        text, status = own.report(command, error) if own else _report(command, call, error)
    await call.err(text)
    return status


def _report(command: Command, call: Call, error: UsageError | Refused | Failure) -> tuple[str, int]:
    message = str(error)
    if isinstance(error, UsageError):
        status = command.usage_status
    elif isinstance(error, Refused):
        status = error.code.exit_status
    elif isinstance(error, NoAnswer):
        message, status = cannot_connect(error, call.server_name), command.unreachable_status
    else:
        status = error.status
    return f"{command.name}: {one_line(message)}\n", status


async def _check_default_server(call: Call) -> None:
    """In Torque this variable sends a command to another server, where job 41 is another job."""
    name = call.environment.get(b"PBS_DEFAULT", b"").decode(errors="replace")
    try:
        if name not in ("", call.server_name):
            await check_server(call, name)
    except Refused as refusal:
        raise Refused(refusal.code, f"{refusal.detail}; unset PBS_DEFAULT") from None
