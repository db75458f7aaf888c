"""Sends one request for each job that was named. A refusal does not stop the others."""

import asyncio
from collections.abc import Callable, Sequence

from torsion.commands.framework.call import Call, ServerRefused
from torsion.commands.framework.definition import Arguments, Option
from torsion.commands.framework.parser import UsageError
from torsion.formats.typography import unquoted
from torsion.model.job.ids import JobRef
from torsion.model.job.ranges import Ranges
from torsion.model.text import one_line
from torsion.protocol.client.replies import Done
from torsion.protocol.client.requests import Body, JobAction

TASKS = Option("-t", "only these tasks of an array, such as 1-10,15", "RANGE")
_AT_ONCE = 64  # requests that travel together share a commit

Outcome = Done | ServerRefused


def tasks(arguments: Arguments) -> Ranges | None:
    text = arguments.value(TASKS.flag)
    try:
        return None if text is None else Ranges.parse(unquoted(text))
    except ValueError as error:
        raise UsageError(f"illegal -t value: {error}") from None


async def named_jobs(call: Call, command: str, words: Sequence[str]) -> tuple[list[JobRef], int]:
    """Returns the jobs, and the exit status so far, which is 1 if a word is no job id."""
    if not words:
        raise UsageError("name at least one job; see --help")
    jobs, status = [], 0
    for word in words:
        try:
            jobs.append(JobRef.parse(unquoted(word)))
        except ValueError as error:
            await call.err(f"{command}: {one_line(str(error))}\n")
            status = 1
    return list(dict.fromkeys(jobs)), status


async def outcomes(call: Call, requests: Sequence[Body]) -> list[Outcome]:
    """Sends the requests, which the server gets in this order, and returns its replies."""
    results: list[Outcome] = []
    for start in range(0, len(requests), _AT_ONCE):
        asking = (call.ask(request, Done) for request in requests[start : start + _AT_ONCE])
        for result in await asyncio.gather(*asking, return_exceptions=True):
            if not isinstance(result, Done | ServerRefused):
                raise result
            results.append(result)
    return results


async def report(call: Call, command: str, job: JobRef, outcome: Outcome) -> int:
    """Returns the exit status. As in Torque, a program sees nothing when all is well."""
    if isinstance(outcome, ServerRefused):
        subject = outcome.subject or job.full(call.server_name)
        await call.err(one_line(f"{command}: {outcome} {subject}") + "\n")
        return outcome.code.exit_status
    if call.is_terminal(2):
        for line in (*outcome.lines, *(f"warning: {each}" for each in outcome.warnings)):
            await call.err(f"{command}: {one_line(line)}\n")
    return 0


async def for_each(
    call: Call, command: str, words: Sequence[str], request: Callable[[JobRef], JobAction]
) -> int:
    """Sends a request for each job. The exit status is that of the first failure."""
    jobs, status = await named_jobs(call, command, words)
    for job, outcome in zip(jobs, await outcomes(call, [*map(request, jobs)]), strict=True):
        failure = await report(call, command, job, outcome)
        status = status or failure
    return status
