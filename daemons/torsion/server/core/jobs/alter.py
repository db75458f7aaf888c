"""Handles qalter, qmove and qorder."""

import msgspec
from msgspec.structs import asdict, replace

from torsion.model.errors import Code, Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.job import Job, JobState
from torsion.model.job.naming import stream_path_of
from torsion.model.job.spec import Environment, JobSpec
from torsion.model.resources.resource_names import Resources, limit
from torsion.protocol.capabilities import needed_to_run
from torsion.protocol.client import requests
from torsion.protocol.client.replies import Done
from torsion.protocol.store.commits import BlobUnref
from torsion.server.core.access import Requestor, Role, find_job, find_queue
from torsion.server.core.depend import dependencies
from torsion.server.core.jobs import control, job_records, transitions
from torsion.server.core.run import preemption
from torsion.server.core.run.parts import live_parts, order_modify
from torsion.server.core.state import ServerState
from torsion.server.core.submit import admission, quota, resource_checks, validation
from torsion.server.core.submit.submission import retain_environment, variables_blob

_FIXED = ("interactive", "forward_x11", "submit_args", "strict", "dialect", "direct")
_WHILE_RUNNING = (
    "name", "mail_points", "mail_users", "priority", "rerunnable", "kill_delay", "comment",
    "dialect_options",
)  # fmt: skip
_WHILE_TASKS_RUN = ("project", "max_cores", "runtime", "valid_exit_codes", "fail_on_task_failure")
_LIMITS_WHILE_RUNNING = ("walltime", "cput", "signal")
# Whoever could change these could run programs as the job's owner, or write the owner's files.
_OWNERS_ALONE = (
    "shells", "workdir", "init_dir", "output_path", "error_path", "keep", "umask", "group",
    "stage_in", "stage_out", "input_path", "output_mode", "login_profile",
)  # fmt: skip


def alter(state: ServerState, requestor: Requestor, job: Job, request: requests.AlterJob) -> Done:
    if job.ended and "resources" in request.fields and any(task.failed for task in job.tasks):
        advice = f"; `qrerun --failed -l ... {job.number}` runs it again with other resources"
        raise control.bad_state(JobState.COMPLETE, advice)
    control.require_unfinished(job)
    _require_whole(request, "altered")
    spec = _altered_spec(state, job, request)
    if not (requestor.owns(job) or requestor.superuser):
        _check_for_another(job, spec, request)
    if job.running:
        _check_while_running(requestor, job, spec, request)
        _require_capable_nodes(state, job, spec)
    if spec.name != job.spec.name and job.origin.has_output_files and not spec.dialect:
        # As in Torque, the files keep the names that they were given at submission.
        paths = {"output_path": stream_path_of(job, "o"), "error_path": stream_path_of(job, "e")}
        spec = replace(spec, **{k: v for k, v in paths.items() if k not in request.fields})
    unaltered, before, given = job, job.spec, _given(job, spec, request)
    job = replace(_with_spec(job, spec, given), deferred=spec.not_before > state.now)
    # An operator may lift one running job over its queue's limit.
    resized = given or "runtime" in request.fields
    lifted = job.running and requestor.role >= Role.OPERATOR and "max_cores" not in request.fields
    if (resized or "max_cores" in request.fields) and not lifted:
        fitted = admission.fitted(state, job, state.queues[job.queue])
        job = job if job.running else fitted
    if "kill_delay" in request.fields:
        resource_checks.require_kill_delay(state, job)
    if request.holds is not None:
        holds = request.holds.replace("n", "")
        control.check_hold_rights(requestor, "".join(set(holds) ^ set(job.holds)))
        job = control.with_holds(state, requestor, job, holds)
    if request.array_limit is not None:
        job = _with_array_limit(state, job, request.array_limit)
    blobs = {}
    if request.environment:
        if packed := state.jobs.packed_blobs([job.number]).get(job.environment):
            merged = msgspec.msgpack.decode(packed, type=Environment) | request.environment
        else:
            merged = requestor.prefetched.environments[job.environment] | request.environment
        digest = retain_environment(state, merged)
        state.write(BlobUnref(job.environment))
        job = replace(job, environment=digest)
        blobs = variables_blob(job, merged)
    job = transitions.save(state, admission.altered(state, job))
    job_records.trace(state, job, f"Job Modified at request of {requestor}")
    if request.depend is not None:
        dependencies.declare(state, requestor, job, request.depend)
    elif spec.any_dependency != before.any_dependency:
        raise Refused(Code.BAD_DEPENDENCY, "to make conditions alternatives, give them anew")
    if spec.name != before.name and state.index.namesakes:
        dependencies.on_renamed(state, job)
    quota.charge(state, job.number, blobs)
    for run in state.runs_of(job.number) if resized else ():
        if run.resources is not None:
            kept = {name: value for name, value in run.resources.items() if name not in given}
            changed = {name: value for name, value in spec.resources.items() if name in given}
            state.put(run := replace(run, resources=kept | changed))
        for part in live_parts(run):
            order_modify(state, run, part)
    return Done(warnings=preemption.warn_of_change(state, unaltered))


def with_resources(state: ServerState, requestor: Requestor, job: Job, changes: Resources) -> Job:
    """Returns the job with these resources merged in. It is neither fitted nor saved."""
    request = requests.AlterJob(JobRef(job.number), fields={"resources": changes})
    spec = _altered_spec(state, job, request)
    if not (requestor.owns(job) or requestor.superuser):
        _check_for_another(job, spec, request)
    return _with_spec(job, spec, _given(job, spec, request))


def _given(job: Job, spec: JobSpec, request: requests.AlterJob) -> set[str]:
    """Returns the resources that the request names or changes."""
    named = {name.lower() for name in request.fields.get("resources", ())}
    return named | {k for k, value in spec.resources.items() if job.spec.resources.get(k) != value}


def _with_spec(job: Job, spec: JobSpec, given: set[str]) -> Job:
    defaulted = tuple(name for name in job.defaulted if name not in given)
    return replace(job, spec=spec, defaulted=defaulted)


def _altered_spec(state: ServerState, job: Job, request: requests.AlterJob) -> JobSpec:
    for name in request.fields:
        if name in _FIXED or name not in JobSpec.__struct_fields__:
            raise Refused(Code.READ_ONLY, f"a job's {name[:40]} cannot be altered")
    try:
        spec = msgspec.convert(asdict(job.spec) | {"resources": {}} | request.fields, JobSpec)
    except msgspec.ValidationError as error:
        raise Refused(Code.BAD_VALUE, str(error)) from None
    return validation.checked_spec(state, spec, job.owner, job.composed, before=job.spec)


def _check_for_another(job: Job, spec: JobSpec, request: requests.AlterJob) -> None:
    old, new = job.spec.resources, spec.resources
    denied = [name for name in _OWNERS_ALONE if getattr(spec, name) != getattr(job.spec, name)]
    denied += [name for name in ("prologue", "epilogue") if old.get(name) != new.get(name)]
    denied += ["variables"] if request.environment else []
    if denied:
        who = f"only {job.owner.user}, or root on a server host,"
        raise Refused(Code.UNAUTHORIZED, f"{who} may change the job's {', '.join(denied)}")


def _require_capable_nodes(state: ServerState, job: Job, spec: JobSpec) -> None:
    if spec.resources.get("signal") == job.spec.resources.get("signal"):
        return
    for part in (part for run in state.runs_of(job.number) for part in live_parts(run)):
        if (node := state.nodes.get(part.node)) and not node.is_capable(needed_to_run(spec)):
            detail = f"Resource_List.signal; the earlier release of pbs_mom on {node.name}"
            raise Refused(Code.JOB_RUNNING, f"{detail} would not send it, so use qsig")


def _check_while_running(
    requestor: Requestor, job: Job, spec: JobSpec, request: requests.AlterJob
) -> None:
    old, new = job.spec.resources, spec.resources
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    frozen = [f"Resource_List.{name}" for name in changed if name not in _LIMITS_WHILE_RUNNING]
    free = (*_WHILE_RUNNING, "resources", *(_WHILE_TASKS_RUN if job.composed else ()))
    frozen += [name.title() for name in request.fields if name not in free]
    frozen += ["Variable_List"] if request.environment else []
    frozen += ["depend"] if request.depend is not None else []
    if frozen:
        advice = "while it runs only walltime, cput, signal, name, mail, priority and -r change"
        if job.composed:
            advice = f"while tasks run, only these can change: {', '.join(free)}"
        raise Refused(Code.JOB_RUNNING, f"{', '.join(frozen)}; {advice}")
    if job.spec.runtime and not 0 < spec.runtime <= job.spec.runtime:
        requestor.require(Role.OPERATOR, "raising the run time of a running job")
    for name in changed:
        if limit(old, name) and not 0 < limit(new, name) <= limit(old, name):
            requestor.require(Role.OPERATOR, f"raising the {name} of a running job")


def _with_array_limit(state: ServerState, job: Job, most: int) -> Job:
    if not job.array:
        raise Refused(Code.BAD_ARRAY, "the job is not an array")
    task, array = job.tasks[0], validation.checked_array(state, replace(job.array, limit=most))
    return transitions.with_task(job, replace(task, spec=replace(task.spec, array=array)))


def move(state: ServerState, requestor: Requestor, job: Job, request: requests.MoveJob) -> Done:
    _require_waiting(job, request)
    queue = find_queue(state, request.queue) or state.queues.get(
        state.settings.text("default_queue")
    )
    if queue is None:
        raise Refused(Code.NO_DEFAULT_QUEUE, "name the queue to move the job to")
    if queue.name != job.queue:
        job_records.trace(state, job, f"Job moved to {queue.name} at request of {requestor}")
        resource_checks.require_kill_delay(state, admission.enqueue(state, job, queue))
    return Done(warnings=preemption.warn_of_change(state, job))


def swap(state: ServerState, requestor: Requestor, job: Job, request: requests.OrderJob) -> None:
    other = find_job(state, requestor, request.other)
    requestor.require_control(other)
    for each in (job, other):
        _require_waiting(each, request)
    for one, two in ((job, other), (other, job)):
        moved = replace(one, rank=two.rank, eligible_at=two.eligible_at)
        job_records.trace(
            state, one, f"Job swapped with {state.id_of(two)} at request of {requestor}"
        )
        if one.queue == two.queue:
            transitions.save(state, moved)
        else:
            admission.enqueue(state, moved, state.queues[two.queue])
            preemption.warn_of_change(state, one)


def _require_waiting(job: Job, request: requests.JobRequest) -> None:
    if job.state in (JobState.RUNNING, JobState.COMPLETE) or job.from_clusrun:
        raise control.bad_state(job.state)
    _require_whole(request, "moved")


def _require_whole(request: requests.JobRequest, done: str) -> None:
    if request.job.member is not None or request.members is not None:
        detail = f"an array's tasks are {done} together; name all of it, as {request.job.number}[]"
        raise Refused(Code.BAD_ARRAY, detail)
