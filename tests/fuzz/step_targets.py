"""srun's options, from its command line to the tasks of a step in a small job."""

from contextlib import suppress

import msgspec

from torsion.commands.framework.parser import UsageError, parse
from torsion.commands.slurm.submit.job_options import given_in
from torsion.commands.slurm.submit.srun import SRUN
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.steps import step_options
from torsion.formats.slurm.steps.step_tasks import StepPlan, StepTasks
from torsion.formats.slurm.submission import options
from torsion.model.job.run import Part
from torsion.mom.supervisor.steps.allocation import Allocation
from torsion.protocol.attach import Attach
from torsion.protocol.steps import StepOpened, StepRequest

_PARTS = (Part("n1", (0, 1, 2, 3), (0, 1), ranks=4), Part("n2", (0, 1), (1,), ranks=2))
_MOST_PLACED = 64  # With --overcommit, thousands of tasks would only slow the fuzzer.


def check_step(typed, programs=()):
    """The options must give each rank once, in messages that a supervisor can read."""
    chosen = options.read(map(step_options.checked, typed))
    if "/" in chosen.get("nodelist", "") + chosen.get("exclude", ""):
        return  # srun replaces such a list with the hosts in that file.
    nodes = [part.node for part in _PARTS]
    list(step_options.warnings_about(chosen, {}, nodes))
    for request in step_options.requests_of(chosen, {}, nodes):
        msgspec.msgpack.decode(msgspec.msgpack.encode(request), type=StepRequest)
        allocation = Allocation(_PARTS)
        if allocation.refusal(request) or request.processes > _MOST_PLACED:
            continue
        opened = StepOpened(0, allocation.place_overlapping(request))
        plan = StepPlan(chosen, (b"true",), b"/", "ann", 0o22, {}, list(programs))
        starts = StepTasks(plan, 1, opened, request, {}).starts("").values()
        ranks = [process.rank for start in starts for process in start.processes]
        assert sorted(ranks) == list(range(request.processes))
        for start in starts:
            packet = msgspec.msgpack.encode(start.attach_of(start.processes[0]))
            msgspec.msgpack.decode(packet, type=Attach)


def srun_step(data):
    """srun's words with a NUL after each, and on further lines the file of --multi-prog."""
    line, _, file = data.decode(errors="replace").partition("\n")
    with suppress(SlurmError, UsageError):
        typed = list(given_in(parse(SRUN, line.split("\0"))))
        check_step(typed, step_options.programs_in(file, "file"))
