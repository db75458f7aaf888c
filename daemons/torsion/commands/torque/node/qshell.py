"""qshell: a shell or a command inside one's own running job, on any of its nodes."""

import os
import signal
import sys
from typing import NoReturn

from torsion.commands.framework.call import Call, ServerRefused
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.programs import Program
from torsion.commands.torque.node import remote_exec
from torsion.model.cluster.hostnames import short_name
from torsion.model.errors import Failure, listed
from torsion.model.job.ids import JobRef
from torsion.model.job.job import JobState
from torsion.protocol.attach import Attach
from torsion.protocol.client.node_queries import Locate, RunLocation
from torsion.protocol.client.replies import JobListing
from torsion.protocol.client.requests import AskRun, ListJobs

_OF_THE_TERMINAL = (b"TERM", b"COLORTERM")


async def qshell(call: Call, arguments: Arguments) -> NoReturn:
    if not arguments.operands:
        raise UsageError("name one of your running jobs, as in qshell 41")
    typed, *command = arguments.operands
    try:
        job = JobRef.parse(typed)
    except ValueError as error:
        raise Failure(str(error)) from None
    page = await call.ask(ListJobs((job,)), JobListing)
    if page.refusals:
        raise ServerRefused(page.refusals[0])
    row = page.rows[0]
    if row.job.owner.user != call.caller.user:
        raise Failure(f"job {row.id} belongs to {row.job.owner.user}, who alone may join it")
    if row.state is not JobState.RUNNING:
        raise Failure(f"job {row.id} is not running; `torsion why {typed}` says why")
    where = await call.ask(AskRun(job, Locate()), RunLocation)
    if wanted := arguments.value("-h"):
        nodes = [part.node for part in row.run.parts] if row.run else [where.node]
        names = (wanted.lower(), short_name(wanted.lower()))
        found = [node for node in nodes if node.lower() in names]
        if not found:
            raise Failure(f"job {row.id} has no slot on {wanted}; it has {listed(nodes)}")
        where = remote_exec.beside(where, found[0])
    has_terminal = call.is_terminal(0) and call.is_terminal(1)
    modes = ["direct" * where.direct, "terminal" * has_terminal]
    await call.exec_program(Program.QSHELL, [where.node, where.home, where.run, *modes, *command])


def main(node: str, home: str, run: str, direct: str, terminal: str, *words: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    attach = Attach(
        tuple(map(os.fsencode, words)),
        by_shell=len(words) == 1,
        variables={name: os.environb[name] for name in _OF_THE_TERMINAL if name in os.environb},
        terminal=bool(terminal),
        name="qshell",
    )
    where = RunLocation(node, home, run, bool(direct))
    return remote_exec.execute(remote_exec.RemoteExec(where, attach))


COMMANDS = (
    Command(
        name="qshell",
        summary="open a shell inside a running job",
        operands="JOB [COMMAND...]",
        description="""\
Gives you a shell on a node of your own running job, with the job's variables, limits, cores and
GPUs. The shell counts in the job's usage and ends with the job. Leaving it does not end the job.

With a COMMAND, runs that instead and exits with its status. A COMMAND of one word is given to your
shell, so it may hold pipes and variables.""",
        options=(Option("-h", "on this one of the job's nodes, and not its first", "HOST"),),
        examples=(
            ("qshell 41", "Look around inside a job."),
            ("qshell -h node2 41 nvidia-smi", "See how the job uses its GPUs on one node."),
        ),
        run=qshell,
        options_first=True,
        own_operands=1,
    ),
)

if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
