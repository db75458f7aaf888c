"""Adapts a launch spec to a task that has its own definition, as in a multi-task job."""

import os

from msgspec.structs import replace

from torsion.model.job.spec import Environment
from torsion.model.job.task_definition import (
    KEPT_COMMAND_OUTPUT_BYTES,
    KEPT_OUTPUT_BYTES,
    TASK_SHELL,
    TaskDefinition,
)
from torsion.mom.launch import job_environment
from torsion.mom.node.node_config import NodeConfig
from torsion.protocol.mom import Launch
from torsion.protocol.supervisor import FileLocation, LaunchSpec, MemberSpec

_KEPT = FileLocation("", "")  # A stream with no file is kept with the task.


def with_definition(
    launch_spec: LaunchSpec,
    node: NodeConfig,
    launch: Launch,
    definition: TaskDefinition,
    environment: Environment,
) -> LaunchSpec:
    """Adds what all of the task's members have in common."""
    own = {name.encode(): value.encode() for name, value in definition.environment.items()}
    inherited = job_environment.inherited(node, environment | {k: v for k, v in own.items() if v})
    return replace(
        launch_spec,
        is_task=True,
        kept_bytes=KEPT_COMMAND_OUTPUT_BYTES if launch.task.nodes else KEPT_OUTPUT_BYTES,
        variables={k: v for k, v in inherited.items() if own.get(k) != b"" or k == b"PATH"},
        imposed=launch_spec.imposed | _ccp_variables(launch_spec, node, launch),
    )


def for_subtask(
    own: MemberSpec, node: NodeConfig, launch: Launch, definition: TaskDefinition, shell: str
) -> MemberSpec:
    subtask = own.member - launch.task.members.first + 1
    definition = definition.of_subtask(subtask)
    workdir = _under(launch.spec.init_dir, definition.workdir)
    locations = tuple(
        FileLocation(node.host, _under(workdir, path), (("/", "/"),)) if path else _KEPT
        for path in (definition.stdout, definition.stderr)
    )
    variables = {
        b"CCP_TASKINSTANCEID": b"%d" % (subtask if definition.sweep else 0),
        b"CCP_STDIN": definition.stdin.encode(),
        b"CCP_STDOUT": definition.stdout.encode(),
        b"CCP_STDERR": definition.stderr.encode(),
    }
    return replace(
        own,
        command=(*((shell,) if shell else TASK_SHELL), "-c", definition.command),
        directory=workdir,
        stdin=definition.stdin and _under(workdir, definition.stdin),
        streams=locations if launch.run.parts[0].node == node.host else (),
        imposed=own.imposed | variables,
    )


def _under(directory: str, path: str) -> str:
    """A result that is relative starts from the home directory, which only the supervisor knows."""
    if path == "~" or path.startswith("~/"):
        return path[1:].lstrip("/")
    return os.path.join(directory, path) if path else directory


def _ccp_variables(launch_spec: LaunchSpec, node: NodeConfig, launch: Launch) -> Environment:
    run = launch.run
    nodes = " ".join([str(len(run.parts)), *(f"{p.node} {len(p.slots)}" for p in run.parts)])
    slots = next(part.slots for part in run.parts if part.node == node.host)
    values = {
        "JOBID": run.id.job,
        "JOBNAME": launch.spec.name,
        "TASKID": run.id.task,
        "NUMCPUS": run.slots,
        "COREIDS": " ".join(map(str, slots)),
        "NODES": nodes,
        "NODES_CORES": nodes,
        "RETRY_COUNT": run.id.attempt - 1,
        "RUNTIME": launch.spec.request.walltime or "",
        "SCHEDULER": launch.server,
        "CLUSTER_NAME": launch.server,
        "MPI_HOSTFILE": launch_spec.imposed[b"PBS_NODEFILE"].decode(),
    }
    return {f"CCP_{name}".encode(): str(value).encode() for name, value in values.items()}
