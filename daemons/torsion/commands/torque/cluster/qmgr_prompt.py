"""qmgr at a terminal: an ordinary program, with line editing and a history."""

import asyncio
import os
import sys
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from pathlib import Path

from torsion.commands.framework.call import Expected, NoAnswer
from torsion.commands.framework.session import Session
from torsion.commands.relay import cannot_connect
from torsion.commands.torque.cluster.qmgr_session import GREETING, QmgrSession
from torsion.model.errors import Failure, Refused
from torsion.protocol.client.requests import Body

_HISTORY_LINES = 1000
_NO_CONNECTION = 3


class _Terminal:
    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def zone(self) -> tzinfo:
        return datetime.now().astimezone().tzinfo or UTC

    async def out(self, text: str) -> None:
        print(text, end="", flush=True)

    async def err(self, text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)

    async def ask(self, body: Body, expected: type[Expected]) -> Expected:
        return self._session.ask(body, expected)


def _read_command() -> bytes:
    lines = [input("Qmgr: ")]
    while lines[-1].rstrip().endswith("\\"):
        lines.append(input("Qmgr< "))
    return os.fsencode("\n".join(lines))


def _run_commands(qmgr: QmgrSession) -> None:
    # Not asyncio.run, whose own handler for Ctrl-C would leave a blocking request waiting.
    loop = asyncio.new_event_loop()
    while not qmgr.ended:
        try:
            loop.run_until_complete(qmgr.run(_read_command()))
        except KeyboardInterrupt:
            print()
        except EOFError:
            print()
            break
        except (Failure, Refused) as error:
            message = cannot_connect(error) if isinstance(error, NoAnswer) else error
            print(f"qmgr: {message}", file=sys.stderr)
            qmgr.status, qmgr.ended = _NO_CONNECTION, qmgr.stop_at_error
    loop.close()


def main() -> int:
    import readline  # trqauthd imports this module too, and has no use for readline

    history = Path("~/.qmgr_history").expanduser()
    readline.set_history_length(_HISTORY_LINES)
    with suppress(OSError):
        readline.read_history_file(history)
    print(GREETING, end="")
    with Session(on_delay=lambda error: print(f"qmgr: {error}", file=sys.stderr)) as session:
        qmgr = QmgrSession.with_modes(_Terminal(session), os.getuid(), sys.argv[1:])
        _run_commands(qmgr)
    with suppress(OSError):  # the home directory may be read-only
        readline.write_history_file(history)
    return qmgr.status


if __name__ == "__main__":
    sys.exit(main())
