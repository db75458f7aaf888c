"""The SLURM_ variables of a job, and which of the caller's variables it takes with it."""

import re
from collections.abc import Mapping

from torsion.formats.slurm import hostlists
from torsion.formats.slurm.submission.geometry import number_of
from torsion.formats.slurm.submission.options import Options, stored
from torsion.formats.slurm.values import MEGABYTE
from torsion.model.job.naming import member_number_of
from torsion.model.job.run import Part, Run
from torsion.model.job.spec import Environment
from torsion.protocol.mom import Launch

_AS_GIVEN = (
    "cpus-per-gpu", "cpus-per-task", "gpu-bind", "gpus", "gpus-per-node", "gpus-per-task", "hint",
    "mem-per-cpu", "mem-per-gpu", "ntasks-per-core", "ntasks-per-gpu", "ntasks-per-node",
    "threads-per-core",
)  # fmt: skip
# When a job submits another, these describe the first and would mislead the second.
_OF_THE_RUNNING_JOB = re.compile(
    rb"SLURM_(?:ARRAY|CPU|DIST|EXPORT|GET_USER|GPU|GTIDS|HINT|JOB|LAUNCH|LOCALID|MEM|NNODES|NODE|NPROCS"
    rb"|NTASKS|OPEN|OVERCOMMIT|PMI|PRIO|PROCID|PTY|RESTART|SRUN|STEP|SUBMIT|TASK|THREADS|TOPO)\w*"
    rb"|SLURMD_\w+|PBS_(?!CLIENTRETRY|DEFAULT|DPREFIX)\w+|PMIX?_\w+|CUDA_VISIBLE_DEVICES|NCPUS"
    rb"|HOSTNAME|(?:OMPI|PRTE)_MCA_\w+_default_hostfile"
)
_EXPORT_ITEM = re.compile(r"""(?:[^,"']++|"[^"]*+"|'[^']*+'|["'])++""")


def exported(own: Mapping[bytes, bytes], export: str) -> tuple[Environment, bool]:
    """Returns the variables that --export gives a job, and whether those are all the caller's."""
    items = [each.encode(errors="surrogateescape") for each in _EXPORT_ITEM.findall(export)]
    everything = not items or any(item.upper() == b"ALL" for item in items)
    variables = dict(own)
    if b"TORSION_RUN" in own:
        variables = {k: v for k, v in own.items() if not _OF_THE_RUNNING_JOB.fullmatch(k)}
        if own.get(b"TMPDIR") == own.get(b"PBS_TMPDIR"):
            variables.pop(b"TMPDIR", None)
    if not everything:
        kept = (b"SLURM_", b"TORSION_SOCKET")
        variables = {name: value for name, value in variables.items() if name.startswith(kept)}
    for item in items:
        name, equals, value = item.strip().partition(b"=")
        if equals:
            quoted = len(value) > 1 and value[:1] == value[-1:] and value[:1] in b"'\""
            variables[name] = value[1:-1] if quoted else value
        elif name in own:
            variables[name] = own[name]
    if items and export.upper() != "ALL":
        variables[b"SLURM_EXPORT_ENV"] = export.encode(errors="surrogateescape")
    if items and export.upper() not in ("ALL", "NONE", "NIL"):
        variables[b"SLURM_GET_USER_ENV"] = b"1"
    return variables, everything


def tasks_per_node(options: Options, run: Run) -> list[int]:
    """Unless the options count the tasks, a node takes as many as its CPUs allow."""
    if counts_tasks(options):
        return [part.ranks for part in run.parts]
    cpus = number_of(options, "cpus-per-task") or 1
    return [max(part.ranks, len(part.slots) // cpus) for part in run.parts]


def counts_tasks(options: Options) -> bool:
    named = any(name in options for name in ("ntasks", "ntasks-per-node", "ntasks-per-gpu"))
    return named or bool(int(options.get("gpus-per-task", "0").rpartition(":")[2]))


def of_member(launch: Launch) -> dict[str, object]:
    run, array = launch.run.id, launch.task.array
    number = member_number_of(run.job, run.member if array else None)
    variables: dict[str, object] = {"SLURM_JOBID": number, "SLURM_JOB_ID": number}
    return variables | {"SLURM_ARRAY_TASK_ID": run.member} if array else variables


def of_job(launch: Launch, part: Part) -> dict[str, object]:
    """Returns the variables that all members of an array share."""
    run, spec, options = launch.run, launch.spec, stored(launch.spec.dialect_options)
    array, nodes = launch.task.array, hostlists.compress(each.node for each in run.parts)
    tasks = tasks_per_node(options, run)
    variables: dict[str, object] = {
        "CLUSTER_NAME": launch.server,
        "CPUS_ON_NODE": len(part.slots),
        "GTIDS": 0,
        "JOB_CPUS_PER_NODE": hostlists.repeated(len(each.slots) for each in run.parts),
        "JOB_NAME": spec.name,
        "JOB_NODELIST": nodes,
        "JOB_NUM_NODES": len(run.parts),
        "JOB_PARTITION": launch.queue,
        "JOB_UID": launch.owner.uid,
        "JOB_USER": launch.owner.user,
        "LOCALID": 0,
        "NNODES": len(run.parts),
        "NODEID": run.parts.index(part),
        "NODELIST": nodes,
        "NODE_ALIASES": "(null)",
        "PRIO_PROCESS": 0,
        "PROCID": 0,
        "SUBMIT_DIR": spec.workdir,
        "SUBMIT_HOST": launch.submit_host,
        "TASKS_PER_NODE": hostlists.repeated(tasks),
        "TOPOLOGY_ADDR": part.node,
        "TOPOLOGY_ADDR_PATTERN": "node",
    }
    variables |= {
        name.upper().replace("-", "_"): options[name] for name in _AS_GIVEN if name in options
    }
    method, _, plane = options.get("distribution", "").partition("=")
    optional = {
        "DISTRIBUTION": method,
        "DIST_PLANESIZE": plane.partition(",")[0],
        "GPUS_ON_NODE": len(part.gpus),
        "JOB_ACCOUNT": spec.account,
        "JOB_GPUS": ",".join(map(str, part.gpus)),
        "JOB_QOS": spec.resources.get("qos"),
        "JOB_RESERVATION": spec.resources.get("advres"),
        "MEM_PER_NODE": number_of(options, "mem") and part.memory // MEGABYTE,
        "OPEN_MODE": spec.output_mode[:1],
        "OVERCOMMIT": int("overcommit" in options),
        "RESTART_COUNT": run.id.attempt - 1,
        **dict.fromkeys(("NTASKS", "NPROCS"), sum(tasks) * counts_tasks(options)),
    }
    variables |= {name: value for name, value in optional.items() if value}
    if options.get("hint") in ("compute_bound", "nomultithread"):
        variables.setdefault("THREADS_PER_CORE", 1)
    if array:
        members = array.members
        variables |= {
            "ARRAY_JOB_ID": run.id.job,
            "ARRAY_TASK_COUNT": len(members),
            "ARRAY_TASK_MIN": members.first,
            "ARRAY_TASK_MAX": members.last,
            "ARRAY_TASK_STEP": members.step,
        }
    named = {f"SLURM_{name}": value for name, value in variables.items()}
    return named | {"SLURMD_NODENAME": part.node}
