"""Handles qdel, qhold, qrls, qsig, qmsg and qrun."""

import signal
from collections.abc import Callable
from itertools import islice

from msgspec.structs import replace

from torsion.model.cluster.queue_nodes import with_labels
from torsion.model.errors import Code, Refused, listed
from torsion.model.job.holds import Restored
from torsion.model.job.job import Job, JobState
from torsion.model.job.ranges import Ranges
from torsion.model.job.run import Run, StopDecision
from torsion.model.job.states import MemberEvent, move_members
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.model.resources.placement import place
from torsion.protocol.capabilities import needed_to_run
from torsion.protocol.client import requests
from torsion.protocol.mom import MessageRun, SignalRun
from torsion.protocol.scheduler import MAX_PLACEMENTS
from torsion.server.core.access import Requestor, Role, find_node
from torsion.server.core.depend import dependency_pages, gates, revival
from torsion.server.core.jobs import job_records, transitions
from torsion.server.core.run import obits, start, steps, stop
from torsion.server.core.run.parts import live_parts, nodes_of, order_modify
from torsion.server.core.state import ServerState
from torsion.server.core.submit import validation

_HOLD_RIGHTS = {"u": Role.USER, "o": Role.OPERATOR, "s": Role.MANAGER}
_LONGEST_MESSAGE = 4096


def bad_state(state: JobState, advice: str = "") -> Refused:
    return Refused(Code.BAD_STATE, f"invalid state for job - {state.name}{advice}")


def require_unfinished(job: Job) -> None:
    if job.ended:
        raise bad_state(JobState.COMPLETE)


def selection(job: Job, request: requests.JobRequest) -> Ranges | None:
    """Returns the members that the request is about, or None for the whole job."""
    if request.job.member is not None:
        return job.members.only(request.job.member)
    if request.members is None:
        return None
    validation.check_ranges(request.members)
    if not job.has_members or not (chosen := job.members & request.members):
        has = f"has the tasks {job.members}" if job.has_members else "is not an array"
        raise Refused(Code.BAD_ARRAY, f"-t {request.members} selects nothing: the job {has}")
    return chosen


def selected_runs(state: ServerState, job: Job, members: Ranges | None) -> list[Run]:
    return [run for run in state.runs_of(job.number) if not members or run.id.member in members]


def has_unfinished(state: ServerState, job: Job, members: Ranges) -> bool:
    return any(t.idle & members for t in job.tasks) or bool(selected_runs(state, job, members))


def require_runs(state: ServerState, job: Job, members: Ranges | None) -> list[Run]:
    if found := selected_runs(state, job, members):
        return found
    if job.ended or (members and not has_unfinished(state, job, members)):
        raise bad_state(JobState.COMPLETE)
    raise bad_state(job.waiting_state, "; it is not running")


def delete(state: ServerState, requestor: Requestor, job: Job, request: requests.DeleteJob) -> None:
    if request.purge and not state.settings.flag("owner_purge"):
        requestor.require(Role.OPERATOR, "qdel -p")
    require_unfinished(job)
    members = selection(job, request)
    if members and not has_unfinished(state, job, members):
        raise bad_state(JobState.COMPLETE)
    which = f" (tasks {members})" if request.members else ""
    live, grace = selected_runs(state, job, members), 0 if request.purge else request.grace
    delete_members(
        state, requestor, job, members, live, request.message, which, grace, request.purge
    )


def delete_members(
    state: ServerState,
    requestor: Requestor,
    job: Job,
    members: Ranges | None,
    live: list[Run],
    message: str,
    which: str,
    grace: int | None,
    purge: bool = False,
) -> None:
    """Deletes the `members` that wait and stops the `live` runs. `which` is for the trace."""
    note = note_of(job, message)
    reason = because(job.origin.deleted_reason, by=str(requestor), note=note)
    member = members.first if members and len(members) == 1 else None
    job_records.trace(state, job, f"Job deleted at request of {requestor}{which}{note}", member)
    job_records.account(state, job, "D", f"requestor={requestor}", member)
    if not members:
        job = replace(revival.without_abandoned(job), stopped=reason, stop_is_failure=False)
    transitions.cancel_waiting(state, job, members, reason, aborted=not requestor.owns(job))
    bounded = grace is None or requestor.owns(job)
    asked, grace = grace or 0, stop.kill_delay(state, job, grace) if bounded else max(0, grace or 0)
    if live and asked > grace:
        job_records.trace(state, job, f"the delay of {asked} s is cut to the kill_delay, {grace} s")
    decision = StopDecision(reason, grace, by_another=not requestor.owns(job))
    for run in live:
        if purge:
            obits.end_without_obits(state, run, decision)
        elif not stop.script_has_exited(run):
            stop.stop_run(state, run, decision)


def note_of(job: Job, message: str) -> str:
    return f": {message[: job.origin.longest_deletion_note]}" if message else ""


def check_hold_rights(requestor: Requestor, kinds: str) -> None:
    for kind in kinds:
        if kind not in _HOLD_RIGHTS:
            raise Refused(Code.BAD_VALUE, f"'{kind}' is not a type of hold; use u, o or s")
        requestor.require(_HOLD_RIGHTS[kind], f"a hold of type {kind}")


def hold(state: ServerState, requestor: Requestor, job: Job, request: requests.HoldJob) -> None:
    require_unfinished(job)
    check_hold_rights(requestor, request.kinds)
    if members := _members_to_hold(job, request, request.kinds):
        job = gates.without_gates(job)
        job = _with_members_moved(job, MemberEvent.HOLD, lambda task: task.waiting & members)
        job = gates.with_gates(job, dependency_pages.of(state, job))
    else:
        job = with_holds(state, requestor, job, job.holds + request.kinds)
    job_records.trace(
        state, job, f"Holds {request.kinds} set at request of {requestor}", request.job.member
    )
    transitions.save(state, job)


def release(
    state: ServerState, requestor: Requestor, job: Job, request: requests.ReleaseJob
) -> None:
    require_unfinished(job)
    check_hold_rights(requestor, request.kinds)
    members = _members_to_hold(job, request, request.kinds)
    job = gates.without_gates(job)
    if "u" in request.kinds:
        if members and "u" in job.holds:
            # To free some members of a held array, its hold passes to each of the others.
            job = replace(job, holds=job.holds.replace("u", ""))
            job = _with_members_moved(job, MemberEvent.HOLD, lambda task: task.waiting)
        job = _with_members_moved(
            job, MemberEvent.RELEASE, lambda task: task.held & members if members else task.held
        )
    job = with_holds(state, requestor, job, "".join(set(job.holds) - set(request.kinds)))
    if "s" in request.kinds:
        job = dependency_pages.save_all(state, replace(job, expected_dependencies=0), ())
    job = gates.with_gates(job, dependency_pages.of(state, job))
    text = f"Holds {request.kinds} released at request of {requestor}"
    job_records.trace(state, job, text, request.job.member)
    transitions.save(state, job)


def _with_members_moved(job: Job, event: MemberEvent, choose: Callable[[Task], Ranges]) -> Job:
    tasks = (
        move_members(task, event, members) if (members := choose(task)) else task
        for task in job.tasks
    )
    return replace(job, tasks=tuple(tasks))


def _members_to_hold(job: Job, request: requests.JobRequest, kinds: str) -> Ranges | None:
    members = selection(job, request)
    if members and kinds != "u":
        raise Refused(Code.BAD_VALUE, "single tasks take only user holds; name the whole array")
    return members


def with_holds(state: ServerState, requestor: Requestor, job: Job, kinds: str) -> Job:
    holds = "".join(kind for kind in _HOLD_RIGHTS if kind in kinds)
    if job.holds and not holds and job.restored is Restored.RUNNING:
        raise Refused(
            Code.BAD_STATE,
            "it comes from a backup and a later start of it is still running, so it would run "
            f"twice; wait for that to end, or run `qdel '{state.id_of(job)}'` and requeue the job",
        )
    if not holds:
        return transitions.with_shape(replace(job, holds="", server_hold="", reason=None, avoid=()))
    if holds == job.holds or (job.server_hold and job.server_hold in holds):
        return replace(job, holds=holds)
    if holds == "u":
        reason = because(ReasonKind.HELD, by=str(requestor), at=state.now, job=job.number)
    else:
        reason = because(
            ReasonKind.HELD_BY_STAFF, by=str(requestor), at=state.now, kinds=holds, job=job.number
        )
    return replace(job, holds=holds, server_hold="", reason=reason)


def send_signal(
    state: ServerState, requestor: Requestor, job: Job, request: requests.SignalJob
) -> None:
    word = request.signal.lower()
    number = 0 if word in ("suspend", "resume") else _signal_number(request.signal)
    if not number:
        requestor.require(Role.OPERATOR, f"qsig -s {word}")
    for run in require_runs(state, job, selection(job, request)):
        if number:
            order = SignalRun(run.id, number, request.target, request.step)
            state.order(steps.node_to_signal(state, run, request.step), order)
        elif run.preempted and run.lent_at and not (run.stop or run.obit):
            if word == "resume" and not run.preempted.by_operator:
                advice = f"; job {run.preempted.by} preempted it, and it resumes by itself"
                raise bad_state(JobState.SUSPENDED, f"{advice} once its slots are free")
            state.put(replace(run, preempted=replace(run.preempted, by_operator=word == "suspend")))
        elif not (run.stop or run.obit):
            run = replace(run, suspended=word == "suspend")
            state.put(run)
            for part in live_parts(run):
                order_modify(state, run, part)
    text = f"Job signalled with {request.signal} at request of {requestor}"
    job_records.trace(state, job, text, request.job.member)


def _signal_number(typed: str) -> int:
    for each in signal.Signals:
        if typed.upper() in (each.name, each.name.removeprefix("SIG"), str(each.value)):
            return each.value
    raise Refused(Code.UNKNOWN_SIGNAL, f"'{typed[:40]}' is not a signal; `kill -l` lists them")


def send_message(
    state: ServerState, requestor: Requestor, job: Job, request: requests.MessageJob
) -> None:
    for run in require_runs(state, job, selection(job, request)):
        order = MessageRun(run.id, request.text[:_LONGEST_MESSAGE], request.streams[:2])
        state.order(run.parts[0].node, order)
    job_records.trace(state, job, f"Message sent at request of {requestor}", request.job.member)


def run_now(state: ServerState, requestor: Requestor, job: Job, request: requests.RunJob) -> None:
    """qrun ignores holds, priorities and limits, but never gives out a slot twice."""
    requestor.require(Role.OPERATOR, "qrun")
    members = selection(job, request)
    ready = (task.placeable for task in job.tasks if not task.blocked)
    waiting = (member for each in ready for member in (each & members if members else each))
    chosen = list(islice(waiting, MAX_PLACEMENTS))
    if not chosen and any(t.lined_up & (members or t.waiting) for t in job.tasks):
        raise bad_state(job.state, "; a node has it lined up, and starts it within seconds")
    if not chosen or job.configuring or job.from_clusrun:
        raise bad_state(job.state)
    if state.queues[job.queue].routes:
        raise bad_state(job.state, f"; qmove it out of the routing queue {job.queue} first")
    typed = [host.partition(":")[0].partition("/")[0] for host in request.hosts.split("+") if host]
    nodes = {node.name: node for node in (find_node(state, host) for host in typed)} or state.nodes
    usable = [
        node
        for node in nodes.values()
        if node.in_service or (request.offline and typed and not (node.down or node.fault))
    ]
    for count, member in enumerate(chosen):
        job = state.jobs[job.number]
        job_for_task = job.for_task(job.task_of(member))
        asked = state.settings.resources.bind(job_for_task.request)
        in_queue = with_labels(asked, state.queue_nodes.labels(state.queues[job.queue], asked))
        capabilities = needed_to_run(job_for_task.spec)
        capable = (node for node in usable if node.is_capable(capabilities))
        allocations = place(in_queue, map(state.room, capable))
        capped = not start.within_cap(state, job_for_task)
        if count and (allocations is None or capped):
            return
        if capped:
            raise Refused(Code.UNAVAILABLE, f"the job is at its cap of {job.spec.max_cores} cores")
        if allocations is None and place(in_queue, map(state.room, usable)):
            detail = "the job fits now only on nodes whose pbs_mom must be upgraded to run it"
            raise Refused(Code.UNAVAILABLE, f"{detail}; `torsion why {job.number}` says which")
        if allocations is None and place(asked, map(state.room, usable)):
            detail = f"the job fits now only on nodes that are not open to it in queue {job.queue}"
            raise Refused(Code.UNAVAILABLE, f"{detail}; `torsion why {job.number}` says which")
        if allocations is None:
            free = listed(
                f"{state.room(node).slots} on {node.name}"
                if node.in_service
                else f"{node.name} is out"
                for node in nodes.values()
            )
            needed = job_for_task.request.slots
            detail = f"the job does not fit now; slots needed: {needed}; free: {free}"
            raise Refused(Code.UNAVAILABLE, detail)
        run = start.start_run(state, job, job.task_of(member), member, allocations)
        job_records.trace(
            state, job, f"Job Run at request of {requestor} on {nodes_of(run)}", member
        )
