"""What the job, task and clusrun commands share: /scheduler, and parsing values and ids."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from torsion.commands.framework.call import Call, cause
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.torque.cluster.server_info import check_server
from torsion.formats.typography import unquoted
from torsion.model.errors import Failure, Refused
from torsion.model.job.ids import JobRef, TaskRef
from torsion.model.text import one_line
from torsion.protocol.client.replies import Done
from torsion.protocol.client.task_views import JobAccepted

Value = TypeVar("Value")
Run = Callable[[Call, Arguments], Awaitable[int]]
_SCHEDULER = Option("--scheduler", "make sure that this is the server ($CCP_SCHEDULER)", "HOST")


def with_slashes(command: Command) -> Command:
    """Adds slash options and /scheduler, and strips Torque's wording from refusals."""

    async def run(call: Call, arguments: Arguments) -> int:
        usual = call.environment.get(b"CCP_SCHEDULER", b"").decode(errors="replace")
        try:
            await check_server(call, (arguments.value(_SCHEDULER.flag) or usual).strip())
            return await command.run(call, arguments)
        except Refused as error:
            raise Failure(cause(error)) from None

    return replace(command, options=(*command.options, _SCHEDULER), run=run, slashes=True)


def read_all(arguments: Arguments, flag: str, parse: Callable[[str], Value]) -> list[Value]:
    values = []
    for text in arguments.values(flag):
        try:
            values.append(parse(unquoted(text)))
        except ValueError as error:
            raise UsageError(f"/{flag[2:]}:{text[:60]}: {error}") from None
    return values


def read(arguments: Arguments, flag: str, parse: Callable[[str], Value]) -> Value | None:
    """Parses each value of an option, and returns the last."""
    return next(reversed(read_all(arguments, flag, parse)), None)


def given(arguments: Arguments, options: Sequence[Option]) -> list[str]:
    """Returns those of the options that were given, each as `/name`."""
    return [f"/{option.flag[2:]}" for option in options if option.flag in arguments]


def no_operands(arguments: Arguments, advice: str) -> None:
    if arguments.operands:
        raise UsageError(f"'{arguments.operands[0][:60]}' is not an option; {advice}")


def task_ids(words: Sequence[str], form: str, one: bool = False) -> list[TaskRef]:
    """Parses ids. `form` describes what the verb wants, for the error message."""
    if not words or (one and len(words) > 1):
        raise UsageError(f"name {'one' if one else 'a'} {form}; see --help")
    try:
        return list(dict.fromkeys(map(TaskRef.parse, words)))
    except ValueError as error:
        raise UsageError(str(error)) from None


def job_ids(words: Sequence[str], one: bool = False) -> list[JobRef]:
    refs = task_ids(words, "job, such as 33", one)
    for ref in refs:
        if ref.task or ref.job.member is not None:
            whole = ref.job.number
            raise UsageError(
                f"{shown(ref)} is a part of a job; name all of it, as {whole}, or use the command "
                f"`task` with an id from `job listtasks {whole} /expand`"
            )
    return [ref.job for ref in refs]


def shown(ref: TaskRef) -> str:
    member = "" if ref.job.member is None else f"[{ref.job.member}]"
    return f"{ref.job.number}{member}" + "".join(f".{n}" for n in (ref.task, ref.sub) if n)


async def warn(call: Call, result: JobAccepted | Done) -> None:
    for warning in result.warnings:
        await call.err(f"warning: {one_line(warning)}\n")
