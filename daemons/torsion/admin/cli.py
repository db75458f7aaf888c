"""The `torsion` command: parses the command line, runs the verb and reports its error."""

import os
import pkgutil
import signal
import sys
from collections.abc import Callable, Sequence

from torsion import __version__
from torsion.admin.definitions import TORSION
from torsion.admin.installed_code import require
from torsion.commands.framework.definition import Arguments, Command
from torsion.commands.framework.manual import help_text
from torsion.commands.framework.parser import (
    HELP,
    VERSION,
    UsageError,
    check_usage,
    choose_verb,
    parse,
)
from torsion.model.errors import Failure, Refused
from torsion.model.text import one_line


def main() -> None:
    command = TORSION
    try:
        command, words = choose_verb(TORSION, sys.argv[1:] or [HELP.flag])
        status = _run(command, words)
        sys.stdout.flush()
    except UsageError as error:
        status = _report_error(command, str(error), command.usage_status)
    except Failure as failure:
        status = _report_error(command, str(failure), failure.status)
    except Refused as refusal:
        message = refusal.detail or refusal.code.text
        status = _report_error(command, message, refusal.code.exit_status)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        status = _report_error(command, f"{where}{error.strerror or error}", 1)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    sys.exit(status)


def _run(command: Command, words: Sequence[str]) -> int:
    arguments = parse(command, words)
    if HELP.flag in arguments or VERSION.flag in arguments:
        text = help_text(command) if HELP.flag in arguments else f"torsion {__version__}\n"
        sys.stdout.write(text)
        return 0
    check_usage(command, arguments)
    require(command.entry_point)
    run: Callable[[Arguments], int] = pkgutil.resolve_name(command.entry_point)
    return run(arguments)


def _report_error(command: Command, message: str, status: int) -> int:
    """Names only the first verb, so `torsion local up` reports as `torsion local`."""
    name = " ".join(command.name.split()[:2])
    print(one_line(f"{name}: {message}"), file=sys.stderr)
    return status


if __name__ == "__main__":
    main()
