"""Handles qsub, as Torque's req_quejob.c does. `job new` shares most of these steps."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from torsion.model.cluster.pro_attributes import QSUB_DEFAULTS
from torsion.model.cluster.settings import Queue
from torsion.model.errors import Code, Refused
from torsion.model.job.job import Job
from torsion.model.job.spec import MAX_SCRIPT_BYTES, Environment, Identity, JobSpec, TaskSpec
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.protocol.client.replies import Submitted
from torsion.protocol.client.requests import AnnounceJob, Submit
from torsion.protocol.store.blobs import blob_digest
from torsion.protocol.store.commits import BlobRef
from torsion.server.core.access import Requestor, find_queue, require_submit_host
from torsion.server.core.depend import dependencies
from torsion.server.core.jobs import job_records
from torsion.server.core.run import preemption
from torsion.server.core.state import ServerState
from torsion.server.core.submit import admission, job_numbers, quota, resource_checks, validation

_MAX_COMMAND_BYTES = 128 * 1024
_WARNINGS_KEPT = 20


def submit(state: ServerState, requestor: Requestor, request: Submit) -> Submitted:
    if request.site_options not in (None, options := state.settings.text(QSUB_DEFAULTS)):
        raise Refused(Code.INVALID_REQUEST, options, QSUB_DEFAULTS)
    owner, queue = owner_of(state, requestor, request.run_as), queue_of(state, request.queue)
    spec = validation.checked_spec(state, request.spec, owner)
    task = _task(state, request)
    number = request.number and job_numbers.claim(state, requestor, request.number)
    job = new_job(state, requestor, owner, spec, request.environment, request.hold, number)
    job = replace(job, tasks=(Task(task, waiting=task.members),))
    job, warnings = enter(state, requestor, job, queue, request.depend, request.warnings)
    blobs = {task.script: request.script} | variables_blob(job, request.environment)
    quota.charge(state, job.number, blobs)
    return Submitted(state.id_of(job), warnings)


class _Undo(Exception):
    pass


def announce(state: ServerState, requestor: Requestor, request: AnnounceJob) -> Submitted:
    """libtorque reports a refusal's cause only at this stage, so the submission is tried out."""
    with suppress(_Undo), state.atomic():
        submitted = submit(state, requestor, replace(request.submission, number=0))
        raise _Undo
    job_numbers.set_aside(state, requestor)
    return submitted


def queue_of(state: ServerState, typed: str) -> Queue:
    queue = find_queue(state, typed) or state.queues.get(state.settings.text("default_queue"))
    if queue is None:
        raise Refused(Code.NO_DEFAULT_QUEUE, "name one with -q; `qstat -q` lists them")
    return queue


def new_job(
    state: ServerState,
    requestor: Requestor,
    owner: Identity,
    spec: JobSpec,
    environment: Environment,
    hold: bool,
    number: int = 0,
) -> Job:
    """Returns a job that has no task or queue yet."""
    number = number or state.next_job_number
    return Job(
        number=number,
        owner=owner,
        submit_host=requestor.host,
        queue="",
        spec=spec,
        tasks=(),
        environment=retain_environment(state, environment),
        created_at=state.now,
        modified_at=state.now,
        queued_at=state.now,
        rank=number,
        holds="u" if hold else "",
        reason=because(ReasonKind.HELD, by=str(requestor), at=state.now, job=number)
        if hold
        else None,
        deferred=spec.not_before > state.now,
    )


def enter(
    state: ServerState,
    requestor: Requestor,
    job: Job,
    queue: Queue,
    depend: str,
    qsub_warnings: Sequence[str] = (),
) -> tuple[Job, tuple[str, ...]]:
    """Saves a new job. `qsub_warnings` are traced, and the server's own are returned."""
    spec = job.spec
    # It awaits others until its dependencies are read, so that it never counts as eligible.
    job = admission.enqueue(state, replace(job, expected_dependencies=1 if depend else 0), queue)
    resource_checks.require_kill_delay(state, job)
    about = (
        f"owner = {job.owner.user}@{requestor.host}, job name = {spec.name}, queue = {job.queue}"
    )
    verb = "Created" if job.configuring else "Queued"
    job_records.trace(state, job, f"Job {verb} at request of {requestor}, {about}")
    warnings = resource_checks.ineffective_hints(state, spec)
    warnings += preemption.submit_warnings(state, job)
    for warning in [*qsub_warnings, *warnings][:_WARNINGS_KEPT]:
        job_records.trace(state, job, f"warning: {warning[:1000]}")
    if depend:
        dependencies.declare(state, requestor, job, depend)
    job_numbers.note_used(state, job.number)
    return job, tuple(warnings)


def owner_of(state: ServerState, requestor: Requestor, run_as: Identity | None) -> Identity:
    owner, settings = run_as or requestor.identity, state.settings
    if owner != requestor.identity and not requestor.superuser:
        raise Refused(Code.BAD_USER, f"only root on a server host may submit for {owner.user}")
    is_root = owner.uid == 0 or owner.user == "root"
    if is_root and not state.hosts.admits_user(
        settings.items("acl_roots"), owner.user, requestor.host
    ):
        detail = "root may not run jobs; submit as an ordinary user, or add root to acl_roots"
        raise Refused(Code.BAD_USER, detail)
    require_submit_host(state, requestor)
    return owner


def _task(state: ServerState, request: Submit) -> TaskSpec:
    if len(request.script) > MAX_SCRIPT_BYTES:
        detail = f"the script has {len(request.script)} bytes, and the limit is {MAX_SCRIPT_BYTES}"
        raise Refused(Code.BAD_VALUE, f"{detail}; keep the data in a file of its own")
    words = "".join((request.arguments, *request.command))
    if len(words) + len(request.command) > _MAX_COMMAND_BYTES or "\0" in words:
        detail = f"arguments may have at most {_MAX_COMMAND_BYTES} characters, and no NUL"
        detail += "; put them in a script"
        raise Refused(Code.BAD_VALUE, detail)
    if request.array and request.spec.interactive:
        raise Refused(Code.BAD_ARRAY, "an interactive job cannot be an array")
    return TaskSpec(
        script=retain(state, request.script) if request.script else "",
        arguments=request.arguments,
        command=request.command,
        array=validation.checked_array(state, request.array) if request.array else None,
    )


def retain_environment(state: ServerState, environment: Environment) -> str:
    validation.check_environment(environment)
    return retain(state, msgspec.msgpack.encode(environment))


def variables_blob(job: Job, environment: Environment) -> dict[str, bytes]:
    return {job.environment: msgspec.msgpack.encode(environment)}


def retain(state: ServerState, data: bytes) -> str:
    """Stores a blob, or one more reference to it, and returns its hash."""
    state.write(BlobRef(digest := blob_digest(data), data))
    return digest
