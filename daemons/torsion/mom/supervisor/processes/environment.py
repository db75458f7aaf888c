"""Completes the environment of a job's processes with what only the supervisor knows."""

import os
from collections.abc import Sequence
from functools import lru_cache

from torsion.model.job.spec import Environment
from torsion.mom.supervisor.files.workspace import start_directory
from torsion.mom.supervisor.records.run_record import RunRecord
from torsion.mom.supervisor.steps.gpus import visible_gpus
from torsion.protocol.attach import Attach
from torsion.protocol.supervisor import GivenGpu, LaunchSpec


def gpu_environment(variables: Sequence[str], gpus: Sequence[GivenGpu]) -> Environment:
    return {
        variable.encode(): ",".join(gpu.name for gpu in gpus if gpu.variable == variable).encode()
        for variable in variables
    }


def environment_of(
    spec: LaunchSpec, record: RunRecord, inherited: Environment | None = None
) -> Environment:
    """`inherited` takes the place of the variables that the job was submitted with."""
    account, tmpdir = record.account, os.fsencode(record.tmpdir)
    variables = dict(spec.variables if inherited is None else inherited)
    # A TMPDIR of the user's choice is kept, but not one that another job or node made.
    if variables.get(b"TMPDIR") in (None, b"", variables.get(b"PBS_TMPDIR")):
        variables[b"TMPDIR"] = tmpdir
    variables |= spec.imposed
    variables[b"PBS_TMPDIR"] = tmpdir
    variables[b"TORSION_FIRST_NODE"] = spec.first_node.encode()
    variables[b"TORSION_ATTEMPT"] = b"%d" % spec.run.attempt
    variables.pop(b"TORSION_STEP", None)
    of_account = _of_account(account.user, account.home, spec.shell or account.shell)
    if spec.direct:
        return of_account | variables
    variables |= of_account
    variables |= {b"PBS_JOBCOOKIE": record.cookie, b"PBS_JOBDIR": of_account[b"HOME"]}
    if spec.is_task:
        workdir = variables[b"CCP_WORKDIR"] = os.fsencode(start_directory(spec, account))
        if b":" not in workdir:  # As on Windows, a program in that directory needs no ./
            variables[b"PATH"] += b":" + workdir
    return variables


@lru_cache(maxsize=1)
def _of_account(user: str, home: str, shell: str) -> Environment:
    values = {b"HOME": home, b"USER": user, b"LOGNAME": user, b"SHELL": shell}
    return {name: os.fsencode(value) for name, value in values.items()}


def attached_environment(
    spec: LaunchSpec, record: RunRecord, attach: Attach, task: int, step: int | None
) -> Environment:
    kept = {b"PATH": spec.variables[b"PATH"]} if attach.only_own_variables else spec.variables
    variables = environment_of(spec, record, kept | attach.variables)
    if b"PBS_TASKNUM" in variables:
        variables[b"PBS_TASKNUM"], variables[b"PBS_VNODENUM"] = b"%d" % task, b"%d" % attach.slot
    if step is not None:
        variables[b"TORSION_STEP"] = b"%d" % step
    if attach.gpus is not None:
        visible = visible_gpus(spec.given_gpus, attach.step)
        own = [gpu for number in attach.gpus for gpu in visible if gpu.number == number]
        variables |= gpu_environment(spec.gpu_variables, own)
    if attach.pid_variable:
        variables[attach.pid_variable] = b"%d" % os.getpid()
    return variables | attach.imposed
