"""Submits a script by running qsub's own code, for a user whose files the daemon cannot open."""

import asyncio
import os
import stat
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import NoReturn

from torsion.client.forms import NewScript
from torsion.client.work import Accepted
from torsion.commands.framework.call import Expected, Finished, NoAnswer
from torsion.commands.framework.definition import Arguments
from torsion.commands.framework.parser import UsageError, options_of, parse
from torsion.commands.programs import Program
from torsion.commands.torque.jobs import caller_context
from torsion.commands.torque.jobs.qsub import QSUB
from torsion.commands.torque.jobs.script_source import load_script
from torsion.formats.torque.submission.choices import BadOption, GivenOption
from torsion.model.errors import Failure, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.spec import Identity
from torsion.protocol.client.replies import Description, Submitted
from torsion.protocol.client.requests import Body, Describe, Submit
from torsion.runtime.settings import Settings
from torsion.web.api.directories import require_directory
from torsion.web.api.fields import field_of_script, naming_fields
from torsion.web.api.server_client import ServerClient, account_of
from torsion.web.api.to_requests import from_home, on_the_nodes
from torsion.web.errors import FormFailure

_FIELDS = {"-N": "name", "-q": "queue", "-l": "resources", "-t": "array", "-A": "account"}


class _Stored(Exception):
    """Ends qsub, which might go on to wait for the job."""

    def __init__(self, accepted: Accepted) -> None:
        self.accepted = accepted


def submit_script(form: NewScript, server: ServerClient, settings: Settings) -> Accepted:
    call = _ScriptCall(form, server, settings)
    words = [
        word for flag, name in _FIELDS.items() if (v := getattr(form, name)) for word in (flag, v)
    ]
    if form.start_in_workdir and form.workdir:
        require_directory(server, call.directory, "workdir")
        words += ["-d", "."]
    try:
        typed = parse(QSUB, [*words, *form.options])
        if typed.operands or typed.after_dashes is not None or "-x" in typed:
            raise UsageError("options takes qsub's options only; the script is the job's work")
        asyncio.run(call.qsub(Arguments(typed.words, typed.options, (form.file_name,), None)))
    except (UsageError, BadOption, Failure) as error:
        if isinstance(error, NoAnswer):
            raise
        with naming_fields(partial(field_of_script, form)):
            raise _refusal(error, form, call) from None
    except _Stored as stored:
        return stored.accepted
    raise AssertionError("qsub ended without submitting")


def _refusal(error: Exception, form: NewScript, call: "_ScriptCall") -> Exception:
    """qsub words errors for a terminal. Their causes have the code and the field."""
    causes: list[BaseException] = [error]
    while causes[-1].__context__:
        causes.append(causes[-1].__context__)
    if refusals := [each for each in causes if isinstance(each, Refused)]:
        first = refusals[0]
        first.field = refusals[-1].field
        return first
    field = "script" if call.is_parsing_script else ""
    for given in (each.given for each in causes if isinstance(each, BadOption)):
        name = _FIELDS.get(given.flag, "workdir" if given.flag == "workdir" else "")
        field = "script" if given.where else name if getattr(form, name, "") else "options"
    return FormFailure(str(error), field)


class _ScriptCall:
    umask = 0o022

    def __init__(self, form: NewScript, server: ServerClient, settings: Settings) -> None:
        token = server.token()
        self.caller, self.host = token.holder, token.host
        self.server_name, self.home = settings.server_name, settings.home
        self.zone = datetime.now().astimezone().tzinfo or UTC
        self.environment = {b"LOGNAME": os.fsencode(self.caller.user)}
        if account := account_of(self.caller.user):
            self.environment[b"HOME"] = os.fsencode(account.pw_dir)
            self.environment[b"SHELL"] = os.fsencode(account.pw_shell)
        workdir = on_the_nodes(form.workdir, server.ask(Describe(), Description))
        self.directory = os.path.normpath(from_home(workdir, account.pw_dir if account else ""))
        self._script, self._server = form.script.encode(), server
        self._assumed_to_exist: set[str] = set()
        self._assume_existence = True
        self.is_parsing_script = False

    async def qsub(self, arguments: Arguments) -> None:
        """Runs qsub. In a closed directory, -d and -w are assumed to exist, and -o to be a file."""
        self.is_parsing_script = True
        source = await load_script(self, arguments, arguments.operands[0], "", options_of(QSUB))
        self.is_parsing_script = False
        options = [*source.options, *(GivenOption(*option) for option in arguments.options)]
        last = {given.flag: given.clean() for given in options if given.flag in ("-d", "-w")}
        for given in (GivenOption("workdir", self.directory), *last.values()):
            await caller_context.directory(self, given)
        self._assume_existence = False
        await QSUB.run(self, arguments)

    async def resolve_directory(self, path: str) -> str | None:
        path = os.path.normpath(os.path.join(self.directory, path))
        try:
            return path if stat.S_ISDIR(os.stat(path).st_mode) else None
        except PermissionError:
            self._assumed_to_exist.add(path if self._assume_existence else os.path.dirname(path))
            return path if path in self._assumed_to_exist else None
        except (OSError, ValueError):
            return None

    async def read_file(self, path: str, most: int) -> bytes:
        return self._script[:most]

    async def read_stdin(self, most: int) -> bytes:
        return self._script[:most]

    async def ask(self, body: Body, expected: type[Expected]) -> Expected:
        if not isinstance(body, Submit):
            return self._server.ask(body, expected)
        submitted = self._server.ask(body, Submitted)
        number, warnings = JobRef.parse(submitted.id).number, [*body.warnings, *submitted.warnings]
        raise _Stored(Accepted(job_id=number, task_ids=[1], warnings=warnings))

    async def run(self, argv: Sequence[str], stdin: bytes) -> Finished:
        raise Failure(f"this site's submit filter, {argv[0]}, has to run as you; use qsub")

    async def account(self, user: str) -> Identity | None:
        raise Failure(f"-u {user[:64]}: a script sent here runs as you; leave out -u")

    async def exec_program(self, program: Program, arguments: Sequence[str]) -> NoReturn:
        raise Failure("this needs a terminal; use qsub")

    async def ask_job(self, socket: str, packet: bytes) -> bytes:
        raise Failure("only a command inside a job can reach that job")

    async def run_step(self, data: bytes) -> NoReturn:
        raise Failure("only a command inside a job can start a step")

    def is_terminal(self, descriptor: int) -> bool:
        return False

    def retry_for(self, seconds: float) -> None:
        """Does nothing, since a script may not keep one of the daemon's threads waiting."""

    async def out(self, text: str | bytes) -> None:
        """Discards qsub's output, which nobody would read."""

    err = out
