"""Runs one command inside trqauthd: parses it, and prints its help or its error."""

from collections.abc import Sequence

from torsion.commands.framework.call import Call, NoAnswer
from torsion.commands.framework.definition import Command
from torsion.commands.framework.manual import VERSION_TEXT, help_text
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
            await call.out(help_text(command) if HELP.flag in arguments else VERSION_TEXT)
            return 0
        await _check_default_server(call)
        return await command.run(call, arguments)
    except UsageError as error:
        message, status = str(error), command.usage_status
    except Refused as error:
        message, status = str(error), error.code.exit_status
    except NoAnswer as error:
        message, status = cannot_connect(error, call.server_name), command.unreachable_status
    except Failure as error:
        message, status = str(error), error.status
    await call.err(f"{command.name}: {one_line(message)}\n")
    return status


async def _check_default_server(call: Call) -> None:
    """In Torque this variable sends a command to another server, where job 41 is another job."""
    name = call.environment.get(b"PBS_DEFAULT", b"").decode(errors="replace")
    try:
        if name not in ("", call.server_name):
            await check_server(call, name)
    except Refused as refusal:
        raise Refused(refusal.code, f"{refusal.detail}; unset PBS_DEFAULT") from None
