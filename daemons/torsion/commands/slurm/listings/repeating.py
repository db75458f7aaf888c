"""--iterate, with which squeue and sinfo repeat their listing until they are interrupted."""

import asyncio
from collections.abc import Awaitable, Callable

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Option
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.values import parse_number

ITERATE = Option("--iterate -i", "list again at this interval, until interrupted", "SECONDS")


async def repeated(call: Call, arguments: Arguments, show: Callable[[], Awaitable[None]]) -> int:
    typed = arguments.value("--iterate")
    try:
        seconds = parse_number(typed) if typed is not None else 0
    except ValueError as error:
        raise SlurmError(f"--iterate={typed}", str(error)) from None
    await show()
    while seconds:
        await call.out("\n")
        await asyncio.sleep(seconds)
        await show()
    return 0
