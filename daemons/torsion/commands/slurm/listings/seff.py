"""seff: shows how much of its CPUs and memory a job used."""

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Command, Option
from torsion.commands.framework.parser import UsageError
from torsion.commands.slurm.conventions import SLURM
from torsion.commands.slurm.listings import listing
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.listings import efficiency
from torsion.model.text import one_line

_NOT_FOUND_STATUS = 2


async def seff(call: Call, arguments: Arguments) -> int:
    jobs = listing.parse_ids(arguments.operands, "Invalid job id: {}")
    if len(jobs) != 1:
        raise UsageError("give the id of one job")
    views = await listing.named_views(call, listing.new_context(call), jobs)
    if not views:
        raise SlurmError("Job not found.", status=_NOT_FOUND_STATUS, bare=True)
    await call.out("".join(f"{one_line(line)}\n" for line in efficiency.report(views[-1])))
    return 0


SEFF = Command(
    name="seff",
    summary="show what a job used of its CPUs and memory, as on Slurm",
    operands="JOB",
    description="""\
Compares the CPU time and the peak of memory that JOB used with what it was given. For a whole
array it shows the last task that has run; name another as 42_7.""",
    options=(
        Option("--help -h", "show this help"),
        Option("--version -v", "show the release of Slurm that this command follows"),
    ),
    examples=(("seff 42", "Whether job 42 asked for more than it needed."),),
    run=seff,
    usage_status=1,
    conventions=SLURM,
)
COMMANDS = (SEFF,)
