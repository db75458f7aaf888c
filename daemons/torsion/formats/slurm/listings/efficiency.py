"""seff's report of what a job used, against what it was given."""

from collections.abc import Iterator

from torsion.formats.slurm.listings import states
from torsion.formats.slurm.listings.job_view import SlurmJob
from torsion.formats.slurm.values import MEGABYTE, clock


def report(view: SlurmJob) -> Iterator[str]:
    yield f"Job ID: {view.number}"
    if view.indices:
        yield f"Array Job ID: {view.id}"
    yield f"Cluster: {view.context.cluster}"
    yield f"User/Group: {view.job.owner.user}/{view.job.group}"
    yield f"State: {view.state}" + f" (exit code {view.exit_code[0]})" * view.ended
    if view.cpus == 1:
        yield "Cores: 1"
    else:
        yield f"Nodes: {view.nodes}"
        yield f"Cores per node: {view.cpus // view.nodes}"
    if view.state == states.PENDING:
        yield "Efficiency not available for jobs in the PENDING state."
        return
    usage, given = view.usage, view.megabytes * MEGABYTE
    core_seconds = view.elapsed * view.cpus
    yield f"CPU Utilized: {clock(usage.cput)}"
    share = _percent(usage.cput, core_seconds)
    yield f"CPU Efficiency: {share} of {clock(core_seconds)} core-walltime"
    yield f"Job Wall-clock time: {clock(view.elapsed)}"
    yield f"Memory Utilized: {_size(usage.mem)}"
    each = ""
    if view.cpus > 1:
        per_cpu = view.least_memory[1]
        each = f" ({_size(given / (view.cpus if per_cpu else view.nodes))}/"
        each += "core)" if per_cpu else "node)"
    yield f"Memory Efficiency: {_percent(usage.mem, given)} of {_size(given)}{each}"
    if not view.ended:
        yield f"WARNING: Efficiency statistics may be misleading for {view.state} jobs."


def _percent(used: float, given: float) -> str:
    return f"{100 * used / given if given else 0:.2f}%"


def _size(size: float) -> str:
    amount, units = size / 1024, "KMGTP"
    while amount >= 1024 and len(units) > 1:
        amount, units = amount / 1024, units[1:]
    return f"{amount:.2f} {units[0] if size else 'M'}B"
