"""Collects a job that libtorque submits in several requests, and sends it on as one.

The client is told the job's id in reply to the first request, so the server only checks the job and
sets a number aside. Nothing is stored until the job is committed.

Older clients end with a commit. libtorque 6.1 sends none, and takes the reply to the script's last
chunk for it. A chunk that is not full is the last. After a full one, only the client's next request
or its silence shows that the script has ended. An empty script has no chunk at all.
"""

import asyncio
import os.path
import pwd
import socket

from msgspec.structs import replace

from torsion.authd.batch.call import BatchCall, job_named
from torsion.commands.framework.threads import thread_of
from torsion.formats.dis import batch_replies
from torsion.formats.dis.batch_replies import NotSupported, ReplyKind
from torsion.formats.dis.batch_requests import SCRIPT_CHUNK_BYTES, BatchRequest, Kind
from torsion.formats.dis.job_attributes import JobAttributes, without_loopback
from torsion.model.cluster.account_names import may_mean
from torsion.model.cluster.hostnames import short_name
from torsion.model.errors import Code, Refused
from torsion.model.job.spec import MAX_SCRIPT_BYTES, Identity, JobSpec
from torsion.protocol.client.replies import Done, Submitted
from torsion.protocol.client.requests import AnnounceJob, DeleteJob, Submit

SILENCE_SECONDS = 10.0
# A client that has its id cannot be told of a failure. libtorque itself waits 300 s for a reply.
_UNASKED_PATIENCE_SECONDS = 240.0
_MAY_BE_CUT = (
    "the job is held, since its program exited without pbs_disconnect and its script may be cut"
    f" short at a multiple of {SCRIPT_CHUNK_BYTES} bytes; if pbs_submit returned this id, use qrls"
)


class Submission:
    """The job that one connection is submitting, or has submitted last."""

    def __init__(self, call: BatchCall) -> None:
        self.may_be_whole = False  # The client may believe that it has committed the job.
        self.may_be_empty = False  # It believes so too if no chunk follows.
        self._call = call
        self._id = ""
        self._request: Submit | None = None  # It is None once the job has been committed.
        self._script = bytearray()
        self._chunks = 0
        self._attribute_bytes = 0
        self._end_was_guessed = False

    async def begin(self, request: BatchRequest) -> bytes:
        self._forget()
        if request.subject:
            raise NotSupported("a job cannot choose its own id")
        submit = await _submit_of(self._call, request)
        self._attribute_bytes = sum(len(each.value) for each in request.attributes)
        self._call.hold("job", self._attribute_bytes)
        self._id = (await self._call.ask(AnnounceJob(submit), Submitted)).id
        self._request = replace(submit, number=job_named(self._id).number)
        self.may_be_empty = request.kind == Kind.QUEUE_JOB_2
        return batch_replies.named(ReplyKind.QUEUED, self._id)

    async def add_chunk(self, request: BatchRequest) -> bytes:
        self.may_be_empty = False
        self._check_id(request)
        try:
            await self._add(request)
        except Exception:  # Nothing may commit a script that lacks a chunk.
            self._forget()
            raise
        if request.kind == Kind.SCRIPT_2:
            self.may_be_whole = True
            if len(request.data) < SCRIPT_CHUNK_BYTES:
                await self._store()
        return batch_replies.DONE

    async def commit(self, request: BatchRequest) -> bytes:
        self._check_id(request)
        if request.kind == Kind.READY_TO_COMMIT:
            return batch_replies.named(ReplyKind.READY, self._id)
        await self._store()
        return batch_replies.named(ReplyKind.COMMITTED, self._id)

    async def commit_unasked(self, client_has_gone: bool) -> None:
        """A client that exits after its last chunk looks like one that dies between two.

        So its job is neither dropped nor run, but held.
        """
        if client_has_gone and (request := self._request):
            self._request = replace(request, hold=True, warnings=(_MAY_BE_CUT, *request.warnings))
        await self._store(_UNASKED_PATIENCE_SECONDS)
        self._end_was_guessed = True

    async def _add(self, request: BatchRequest) -> None:
        if self._end_was_guessed:
            late = f"the rest of the script came after a pause of {SILENCE_SECONDS:g} s"
            await self._call.ask(DeleteJob(job_named(self._id), message=late), Done)
            raise Refused(Code.INVALID_REQUEST, f"{late}, so {self._id} was deleted; submit again")
        if not self._request or request.option != self._chunks:
            raise Refused(Code.INVALID_REQUEST, f"chunk {request.option} of the script is not due")
        self._script += request.data
        self._chunks += 1
        if len(self._script) > MAX_SCRIPT_BYTES:
            over = f"the script is over the limit of {MAX_SCRIPT_BYTES >> 20} MB"
            raise Refused(Code.BAD_VALUE, f"{over}; keep the data in a file of its own")
        self._call.hold("job", self._attribute_bytes + len(self._script))

    async def _store(self, patience: float | None = None) -> None:
        if self._request:
            submit = replace(self._request, script=bytes(self._script))
            try:
                stored = await self._call.ask(submit, Submitted, patience)
            finally:
                self._forget()
            self._id = stored.id

    def _check_id(self, request: BatchRequest) -> None:
        if not self._id or request.subject not in ("", self._id):
            detail = f"this connection is not submitting a job {request.subject[:80]!a}"
            raise Refused(Code.UNKNOWN_JOB, detail)

    def _forget(self) -> None:
        self._id, self._request, self._script, self._chunks = "", None, bytearray(), 0
        self.may_be_whole = self.may_be_empty = self._end_was_guessed = False
        self._call.hold("job", 0)


async def read_attributes(call: BatchCall, request: BatchRequest) -> JobAttributes:
    """This runs in a thread, since a list of variables may be a megabyte long."""
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(thread_of(call.uid), JobAttributes, request.attributes)


async def home_of(call: BatchCall, uid: int) -> str:
    loop = asyncio.get_running_loop()
    return (await loop.run_in_executor(thread_of(call.uid), pwd.getpwuid, uid)).pw_dir


def stream_paths(call: BatchCall, job: JobAttributes, base: str) -> dict[str, str]:
    ours = {short_name(name.lower()) for name in (call.host, socket.gethostname(), "localhost")}
    return job.stream_paths(base, lambda host: short_name(host.lower()) in ours)


async def _submit_of(call: BatchCall, request: BatchRequest) -> Submit:
    job = await read_attributes(call, request)
    run_as = await _run_as(call, job)
    workdir = job.variable(b"PBS_O_WORKDIR") or job.text("init_work_dir")
    workdir = workdir or await home_of(call, run_as.uid if run_as else call.uid)
    init_dir = job.variable(b"PBS_O_INITDIR")
    for path in (workdir, init_dir):
        if path and not os.path.isabs(path):
            raise Refused(Code.BAD_VALUE, f"give the directory {path[:80]!a} as a full path")
    if (holds := job.holds()) not in (None, "", "u"):
        raise Refused(Code.BAD_VALUE, f"Hold_Types is {holds}; a new job takes only u or n")
    fields = job.fields | stream_paths(call, job, init_dir or workdir)
    fields |= {"resources": job.choices.normal_resources(), "workdir": workdir}
    origin = {b"PBS_O_HOST": call.host.encode(), b"PBS_O_SERVER": call.server_name.encode()}
    return Submit(
        spec=replace(JobSpec(init_dir=init_dir), **fields),
        environment=job.environment | origin,
        queue=without_loopback(request.text).rstrip("@"),
        arguments=job.text("job_arguments"),
        array=job.array(),
        hold=bool(holds),
        depend=job.choices.depend or "",
        run_as=run_as,
        warnings=tuple(job.choices.warnings),
    )


async def _run_as(call: BatchCall, job: JobAttributes) -> Identity | None:
    """The server decides whether the caller may submit for another user."""
    typed = set(filter(None, (job.text("proxy_user"), *job.text("User_List").split(","))))
    caller = await call.caller()
    if all(may_mean(name, caller.user) for name in typed):
        return None
    if len(typed) > 1:
        raise Refused(Code.BAD_USER, "a job runs as one user on every host")
    name = typed.pop()
    if not (account := await call.accounts.find(name)):
        raise Refused(Code.BAD_USER, f"there is no user {name[:80]!a} on {call.host}")
    return account
