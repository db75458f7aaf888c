"""The requests that change jobs, queues, nodes or the server."""

from torsion.authd.batch.call import BatchCall, job_named
from torsion.authd.batch.submission import home_of, read_attributes, stream_paths
from torsion.commands.framework.call import ServerRefused
from torsion.commands.torque.jobs.qdel import deletable_jobs
from torsion.formats.dis.batch_replies import NotSupported
from torsion.formats.dis.batch_requests import (
    BatchAttribute,
    BatchObject,
    BatchRequest,
    Kind,
    Operator,
)
from torsion.formats.dis.job_attributes import ONLY_AT_SUBMISSION, without_loopback
from torsion.formats.torque.submission.values import parse_letters, split_limit
from torsion.model.errors import Code, Refused
from torsion.model.job.ranges import Ranges
from torsion.model.units import parse_count
from torsion.protocol.client import requests
from torsion.protocol.client.replies import Done
from torsion.protocol.client.requests import Assignment, QmgrCommand, QmgrObject

KINDS = (
    *(Kind.DELETE, Kind.HOLD, Kind.RELEASE, Kind.ALTER, Kind.ALTER_ASYNC, Kind.MOVE, Kind.ORDER),
    *(Kind.SIGNAL, Kind.SIGNAL_ASYNC, Kind.MESSAGE, Kind.RERUN, Kind.RUN, Kind.RUN_ASYNC),
    *(Kind.MANAGER, Kind.SHUTDOWN),
)
_VERBS = {0: "create", 1: "delete", 2: "set", 3: "unset"}
_TARGETS: dict[int, QmgrObject] = {
    BatchObject.SERVER: QmgrObject.SERVER,
    BatchObject.QUEUE: QmgrObject.QUEUE,
    BatchObject.NODE: QmgrObject.NODE,
}
_SIGNS: dict[int, str] = {Operator.INCR: "+=", Operator.DECR: "-=", Operator.UNSET: ""}
_STREAMS = {0: "e", 1: "o", 2: "e", 3: "oe"}
_RANGE = "array_range="
# `pbsnodes -r` also marks the node as down until it is next heard. Here heartbeats decide that.
_RESET = [("state", "offline", Operator.DECR), ("state", "down", Operator.INCR)]


async def carry_out(call: BatchCall, request: BatchRequest) -> None:
    if request.kind == Kind.DELETE and request.subject.lower() == "all":
        return await _delete_all(call, request)
    try:
        body = await _body(call, request)
    except ValueError as error:
        given = (request.extension, *(each.value for each in request.attributes[:1]))
        raise Refused(Code.BAD_VALUE, f"{' '.join(given).strip()[:80]!a}: {error}") from None
    await call.ask(body, Done)
    return None


async def _body(call: BatchCall, request: BatchRequest) -> requests.Body:
    match request.kind:
        case Kind.MANAGER:
            return requests.Configure((_directive(request),))
        case Kind.SHUTDOWN:
            return requests.Terminate()
        case Kind.DELETE:
            return _deletion(request)
        case Kind.ALTER | Kind.ALTER_ASYNC:
            return await _alteration(call, request)
    job, members = job_named(request.subject), _members(request)
    match request.kind:
        case Kind.HOLD:
            return requests.HoldJob(job, members, _holds(request))
        case Kind.RELEASE:
            return requests.ReleaseJob(job, members, _holds(request))
        case Kind.MOVE:
            return requests.MoveJob(job, members, without_loopback(request.text).rstrip("@"))
        case Kind.ORDER:
            return requests.OrderJob(job, members, job_named(request.text))
        case Kind.SIGNAL | Kind.SIGNAL_ASYNC:
            return requests.SignalJob(job, members, request.text)
        case Kind.MESSAGE if request.option in _STREAMS:
            return requests.MessageJob(job, members, request.text, _STREAMS[request.option])
        case Kind.MESSAGE:
            raise Refused(Code.BAD_VALUE, f"the file is {request.option}; give MSG_OUT or MSG_ERR")
        case Kind.RERUN:
            force = request.extension == "force"
            return requests.RerunJob(
                job, members, force, message="" if force else request.extension
            )
    return requests.RunJob(job, members, request.text)


def _members(request: BatchRequest) -> Ranges | None:
    is_range = request.extension.startswith(_RANGE)
    return Ranges.parse(request.extension.removeprefix(_RANGE)) if is_range else None


def _holds(request: BatchRequest) -> str:
    return parse_letters("".join(each.value for each in request.attributes) or "u", "uos", "u")


def _deletion(request: BatchRequest) -> requests.DeleteJob:
    """An extension that is none of Torque's keywords is a message for the job's owner."""
    keyword, _, value = request.extension.partition("=")
    if keyword == "purgecomplete":
        raise NotSupported("finished jobs leave the listing by themselves")
    is_message = keyword not in ("deldelay", "delpurge", "delasync", "array_range")
    return requests.DeleteJob(
        job_named(request.subject),
        _members(request),
        grace=parse_count(value) if keyword == "deldelay" else None,
        purge=keyword == "delpurge",
        message=request.extension if is_message else "",
    )


async def _delete_all(call: BatchCall, request: BatchRequest) -> None:
    refusals = []
    for job in await deletable_jobs(call, (await call.caller()).user):
        try:
            await carry_out(call, request._replace(subject=job.full("")))
        except ServerRefused as refusal:
            if refusal.code not in (Code.UNKNOWN_JOB, Code.BAD_STATE):  # It has ended meanwhile.
                refusals.append(refusal)
    if refusals:
        raise refusals[0]


async def _alteration(call: BatchCall, request: BatchRequest) -> requests.AlterJob:
    job = await read_attributes(call, request)
    for name in job.given.keys() & ONLY_AT_SUBMISSION:
        raise Refused(Code.READ_ONLY, f"{name} is fixed once a job is submitted")
    members = limit = None
    if request.extension.startswith(_RANGE):
        members, limit = split_limit(request.extension.removeprefix(_RANGE))
    fields = job.fields | stream_paths(call, job, await home_of(call, call.uid))
    if job.choices.resources:
        fields["resources"] = job.choices.normal_resources(may_unset=True)
    ref, depend = job_named(request.subject), job.choices.depend
    return requests.AlterJob(ref, members, fields, job.environment, job.holds(), depend, limit)


def _directive(request: BatchRequest) -> QmgrCommand:
    if request.verb not in _VERBS or request.target not in _TARGETS:
        raise NotSupported(
            "a manager may create, delete, set or unset the server, queues and nodes"
        )
    verb, target = _VERBS[request.verb], _TARGETS[request.target]
    name = request.subject.partition("@")[0]
    if not name and verb in ("create", "delete"):
        raise Refused(Code.INVALID_REQUEST, f"name the {target} to {verb}")
    attributes = request.attributes
    if [(each.name, each.value, each.operator) for each in attributes[:2]] == _RESET:
        attributes = (attributes[0], *attributes[2:])
    names = () if target is QmgrObject.SERVER else (name or "@default",)
    return QmgrCommand(verb, target, names, tuple(_assignment(verb, each) for each in attributes))


def _assignment(verb: str, attribute: BatchAttribute) -> Assignment:
    clears_note = attribute.name == "note" and attribute.value in ("", "n")
    sign = "" if verb == "unset" or clears_note else _SIGNS.get(attribute.operator, "=")
    return Assignment(attribute.full_name, sign, attribute.value if sign else "")
