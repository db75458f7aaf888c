"""Shared code for job wait, job output and clusrun, which run on in the caller's process."""

import signal
import sys
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from torsion.commands.framework.call import NoAnswer, cause
from torsion.commands.framework.session import Session
from torsion.commands.relay import cannot_connect
from torsion.model.errors import Failure, Refused
from torsion.model.text import one_line
from torsion.protocol.client.task_requests import ListSubtasks
from torsion.protocol.client.task_views import SubtaskList, SubtaskView

INTERRUPTED = 128 + signal.SIGINT


def subtasks(session: Session, query: ListSubtasks) -> Iterator[SubtaskView]:
    while True:
        page = session.ask(query, SubtaskList)
        yield from page.subtasks
        if page.cursor is None:
            return
        query = replace(query, cursor=page.cursor)


def print_error(name: str, text: str) -> None:
    sys.stdout.flush()
    print(f"{name}: {one_line(text)}", file=sys.stderr)


def run_program(name: str, body: Callable[[Session], int]) -> int:
    def on_delay(text: str) -> None:
        if sys.stderr.isatty():
            print_error(name, text)

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        with Session(on_delay=on_delay) as session:
            status = body(session)
            sys.stdout.flush()
            return status
    except KeyboardInterrupt:
        return INTERRUPTED
    except Refused as error:
        print_error(name, cause(error))
    except NoAnswer as error:
        print_error(name, cannot_connect(error))
    except Failure as error:
        print_error(name, str(error))
    except OSError as error:
        text = f"{name}: cannot write {error.filename or 'the output'}: {error.strerror}"
        print(one_line(text), file=sys.stderr)
    return 1
