"""The environment variables that the node gives a job: those of its dialect, and MPI's."""

import os

from torsion import __version__
from torsion.formats import slurm
from torsion.formats.slurm import variables as slurm_variables
from torsion.model.job.run import Part, Run
from torsion.model.job.spec import Environment
from torsion.mom.node.node_config import NodeConfig
from torsion.protocol.attach import LAUNCHER
from torsion.protocol.mom import Launch

_DEFAULT_PATH = b"/usr/local/bin:/usr/bin:/bin"
# A job that submits another with -V passes these on, but they are wrong for the new job.
_NOT_INHERITED = (
    b"PBS_ARRAYID", b"PBS_ARRAY_ID", b"PBS_ARRAY_INDEX", b"PBS_WALLTIME", b"PBS_O_INITDIR",
    b"TORSION_LOCAL_NODES", b"OMPI_MCA_orte_set_default_slots",
)  # fmt: skip
_MPI_DEFAULTS = {
    # Our launcher passes the environment on. If MPICH did too, the first node's GPU list would
    # replace each node's own.
    b"HYDRA_ENV": b"none",
    # Open MPI would pin every job on a node from the same core up.
    b"OMPI_MCA_hwloc_base_binding_policy": b"none",
    b"PRTE_MCA_hwloc_default_binding_policy": b"none",
}


def inherited(node: NodeConfig, user: Environment) -> Environment:
    variables = {b"PATH": _DEFAULT_PATH} | _MPI_DEFAULTS | node.environment
    variables |= {
        name: value
        for name, value in user.items()
        if name and name not in _NOT_INHERITED and b"=" not in name and b"\0" not in name + value
    }
    commands = os.fsencode(node.config.command_dir)
    if commands and commands not in variables[b"PATH"].split(b":"):
        variables[b"PATH"] = commands + b":" + variables[b"PATH"]
    return variables


def is_one_rank(run: Run) -> bool:
    return len(run.parts) == 1 and run.parts[0].ranks == 1


def imposed(node: NodeConfig, launch: Launch, part: Part, aux: str) -> Environment:
    """Returns the variables that the user cannot override, except for those `of_member`.

    `aux` is the path of the node file. The GPU file and MPI's host file are named after it.
    """
    run, spec = launch.run, launch.spec
    is_slurms = spec.dialect == slurm.DIALECT
    variables = slurm_variables.of_job(launch, part) if is_slurms else _torques(launch, part, aux)
    variables |= {
        "HOSTNAME": node.host,
        "TORSION_NODE": node.host,
        "TORSION_NODE_HOME": node.home,
        **_launchers(f"{node.home}/{LAUNCHER}", f"{aux}mpi"),
    }
    if is_one_rank(run):  # Most short jobs have one rank, and this saves them a file.
        variables |= {"OMPI_MCA_orte_default_hostfile": aux, "OMPI_MCA_orte_set_default_slots": 1}
    # Open MPI's tm components look for a node file that has the job's id for its name.
    if launch.sisters_take_tasks and not is_slurms and os.path.basename(aux) == launch.job_id:
        variables |= dict.fromkeys(("OMPI_MCA_plm", "OMPI_MCA_ras"), "^slurm")
        variables["OMPI_MCA_ras_tm_nodefile_dir"] = os.path.dirname(aux)
    if not spec.interactive:
        variables["ENVIRONMENT"] = "BATCH"
    if node.config.local_nodes:
        variables["TORSION_LOCAL_NODES"] = node.config.local_nodes
    return _encoded(variables)


def of_member(launch: Launch) -> Environment:
    """Returns the imposed variables in which the members of one task differ."""
    member, array = launch.run.id.member, launch.task.array
    if launch.spec.dialect == slurm.DIALECT:
        variables = slurm_variables.of_member(launch)
    else:
        variables = {"PBS_JOBID": launch.job_id, "PBS_JOBNAME": launch.job_name}
        if array and not launch.task.definition:
            variables["PBS_ARRAYID"] = member
            if array.pro:
                variables |= {"PBS_ARRAY_INDEX": member, "PBS_ARRAY_ID": launch.parent_id}
    variables["TORSION_RUN"] = launch.run.id
    return _encoded(variables)


def _encoded(variables: dict[str, object]) -> Environment:
    return {
        name.encode(): str(value).replace("\0", "").encode() for name, value in variables.items()
    }


def _torques(launch: Launch, part: Part, aux: str) -> dict[str, object]:
    run, spec = launch.run, launch.spec
    variables: dict[str, object] = {
        "PBS_QUEUE": launch.queue,
        "PBS_O_QUEUE": launch.first_queue or launch.queue,
        "PBS_O_HOST": launch.submit_host,
        "PBS_O_SERVER": launch.server,
        "PBS_O_WORKDIR": spec.workdir,
        "PBS_ENVIRONMENT": "PBS_INTERACTIVE" if spec.interactive else "PBS_BATCH",
        "PBS_NODEFILE": aux,
        "PBS_GPUFILE": f"{aux}gpu",
        "PBS_NP": run.slots,
        "PBS_NUM_NODES": len(run.parts),
        "PBS_NUM_PPN": len(run.parts[0].slots),
        "PBS_NODENUM": run.parts.index(part),
        "PBS_VNODENUM": 0,
        "PBS_TASKNUM": 1,
        "PBS_MOMPORT": 15003,  # The supervisor puts the port of its own part here.
        "PBS_VERSION": f"TORQUE-6.1.3-torsion-{__version__}",
    }
    if spec.init_dir:
        variables["PBS_O_INITDIR"] = spec.init_dir
    if walltime := spec.request.walltime:
        variables["PBS_WALLTIME"] = walltime
    if "select" in spec.resources:
        threads = spec.request.chunks[0].threads
        variables |= {"NCPUS": threads, "OMP_NUM_THREADS": threads}
    return variables


def _launchers(launcher: str, hostfile: str) -> dict[str, str]:
    return {
        # These are for Open MPI up to 4, unless `imposed` lets it choose the task manager.
        "OMPI_MCA_plm": "rsh",
        "OMPI_MCA_ras": "^tm",
        "OMPI_MCA_plm_rsh_agent": launcher,
        "OMPI_MCA_orte_default_hostfile": hostfile,
        # These are for Open MPI 5, which reads PBS_NODEFILE itself.
        "PRTE_MCA_plm": "ssh",
        "PRTE_MCA_plm_ssh_agent": launcher,
        # These are for MPICH and Intel MPI, which also read PBS_NODEFILE.
        "HYDRA_LAUNCHER": "rsh",
        "HYDRA_LAUNCHER_EXEC": launcher,
        "I_MPI_HYDRA_BOOTSTRAP": "rsh",
        "I_MPI_HYDRA_BOOTSTRAP_EXEC": launcher,
    }
