"""Admits a job to a queue: checks access lists and limits, fills in defaults, and routes it."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from torsion.formats.reasons import sentence
from torsion.model.cluster.hostnames import admits_group
from torsion.model.cluster.settings import Queue
from torsion.model.errors import Code, Refused, listed
from torsion.model.job.job import Job
from torsion.model.job.task import Task
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.resource_names import WIDTHS, Resources, amount
from torsion.server.core import guard
from torsion.server.core.access import is_this_server
from torsion.server.core.indexes import WHOLE_SERVER
from torsion.server.core.jobs import job_records, transitions
from torsion.server.core.run import budgets, preemption
from torsion.server.core.state import ServerState
from torsion.server.core.submit import check_cache, entitlements, quota
from torsion.server.core.submit.chunk_defaults import chunk_defaults
from torsion.server.core.submit.feasibility import require_available, require_feasible
from torsion.server.core.submit.queue_limits import MEMORY_PER_PROCESS, require_within
from torsion.server.core.submit.resource_checks import require_honoured

_TEMPORARY = (Code.QUEUE_DISABLED, Code.QUEUE_FULL, Code.USER_QUEUE_FULL)
_MAX_HOPS = 10
_REROUTED_AT_ONCE = 100


def enqueue(state: ServerState, job: Job, queue: Queue) -> Job:
    """Saves the job in `queue`, or wherever that routes it. Raises Refused."""
    if queue.flag("from_route_only"):
        detail = f"queue {queue.name} takes jobs only from a routing queue; submit to that instead"
        raise Refused(Code.QUEUE_DENIED, detail)
    return _record(state, job, _route(state, job, queue, ()))


def retry_routes(state: ServerState) -> None:
    for queue in list(state.queues.values()):
        if queue.routes and queue.flag("started"):
            waiting = sorted(state.index.in_queue[queue.name])
            # The window moves with the time, so that jobs at the front cannot block the rest.
            first = int(state.seconds_since_load) * _REROUTED_AT_ONCE % max(1, len(waiting))
            for number in (waiting[first:] + waiting[:first])[:_REROUTED_AT_ONCE]:
                guard.attempt(state, "routing a job", number, partial(_retry_route, state, number))


def _retry_route(state: ServerState, number: int) -> None:
    job = state.jobs.get(number)
    if job is None or job.ended or not (queue := state.queues[job.queue]).routes:
        return
    try:
        hops = _route_onward(state, job, queue, (queue.name,))
    except Refused as refusal:
        transitions.abort(
            state, job, because(ReasonKind.NO_ROUTE, queue=queue.name, cause=refusal.detail)
        )
        return
    if hops[-1].queue != queue.name:
        _record(state, job, hops[1:])
        preemption.warn_of_change(state, job)
    elif 0 < (lifetime := queue.number("route_lifetime") or 0) < state.now - job.queued_at:
        cause = f"none had room within its route_lifetime, {lifetime} s"
        transitions.abort(state, job, because(ReasonKind.NO_ROUTE, queue=queue.name, cause=cause))
    elif hops[-1].reason != job.reason:
        transitions.save(state, hops[-1])


def _record(state: ServerState, job: Job, hops: list[Job]) -> Job:
    for count, hop in enumerate(hops, 1):
        job_records.trace(state, hop, f"enqueuing into {hop.queue}, state 1 hop {count}")
        job_records.account(state, hop, "Q", f"queue={hop.queue}")
    last, first = hops[-1], job.first_queue or job.queue or hops[0].queue
    if last.reason and not last.holds:
        job_records.trace(state, last, sentence(last.reason))
    last = replace(last, queued_at=state.now, first_queue="" if first == last.queue else first)
    return transitions.save(state, last)


def _route(state: ServerState, job: Job, queue: Queue, visited: tuple[str, ...]) -> list[Job]:
    """Returns the job as it is in each queue that it passes through, from `queue` on."""
    _require_access(state, job, queue)
    entered = fitted(state, job, queue)
    size = sum(task.unfinished for task in job.tasks) or 1
    _require_space(state, entered, queue, size, new_here=job.number not in state.jobs)
    entered = replace(entered, reason=job.reason if job.holds else None)
    if not queue.routes:
        return [entered]
    hops = _route_onward(state, entered, queue, (*visited, queue.name))
    return hops if queue.flag("started") else [entered]


def _route_onward(
    state: ServerState, job: Job, queue: Queue, visited: tuple[str, ...]
) -> list[Job]:
    refusals: dict[str, Refused] = {}
    for destination in queue.items("route_destinations"):
        name, _, server = destination.partition("@")
        try:
            if not is_this_server(state, server):
                raise Refused(Code.UNKNOWN_QUEUE, "jobs cannot be routed to another server")
            if name not in state.queues or name in visited or len(visited) >= _MAX_HOPS:
                why = "there is no such queue" if name not in state.queues else "the route loops"
                raise Refused(Code.UNKNOWN_QUEUE, why)
            return [job, *_route(state, job, state.queues[name], visited)]
        except Refused as refusal:
            refusals[destination] = refusal
    temporary = [refusal.detail for refusal in refusals.values() if refusal.code in _TEMPORARY]
    if temporary:
        waits = because(ReasonKind.ROUTING, queue=queue.name, cause=temporary[0].partition(";")[0])
        return [job if job.holds else replace(job, reason=waits)]
    causes = "; ".join(f"{name}: {refusal.detail}" for name, refusal in refusals.items())
    raise Refused(Code.NO_ROUTE, causes or f"queue {queue.name} has no route_destinations")


def _require_access(state: ServerState, job: Job, queue: Queue) -> None:
    user, host, hosts = job.owner.user, job.submit_host, state.hosts

    def deny(why: str) -> Refused:
        return Refused(Code.QUEUE_DENIED, f"queue {queue.name} {why}")

    if queue.flag("ghost_queue"):  # it cannot be set, but a store may hold it
        raise deny("is a ghost_queue, which takes no jobs; an operator can unset that")
    if queue.flag("acl_host_enable"):
        acl = queue.items("acl_hosts")
        if not (hosts.admits_host(acl, host) if acl else host in state.site.server_hosts):
            names = " or ".join((host, *hosts.aliases(host)))
            raise deny(
                f"takes jobs from {listed(acl) if acl else 'the server alone'}, not from {names}; "
                f"an operator can run: qmgr -c 'set queue {queue.name} acl_hosts += {host}'"
            )
    admitted_by, denied, own_groups = {}, False, (job.owner.group, *job.owner.groups)
    if queue.flag("acl_user_enable"):
        acl = queue.items("acl_users")
        admitted_by["acl_users"] = hosts.admits_user(acl, user, host)
        denied = not hosts.admits_user([*acl, "+"], user, host)
    if queue.flag("acl_group_enable"):
        sloppy = queue.flag_or_default("acl_group_sloppy", state.settings)
        groups = (job.group, *own_groups) if sloppy else (job.group,)
        acl = queue.items("acl_groups")
        admitted_by["acl_groups"] = admits_group(acl, groups, own_groups)
        denied |= not admits_group([*acl, "+"], groups, own_groups)
    # With acl_logic_or, one list makes up for the other's silence, but never for its denial.
    either = queue.flag_or_default("acl_logic_or", state.settings)
    if denied or (admitted_by and not (any if either else all)(admitted_by.values())):
        lists = " or ".join(name for name, admitted in admitted_by.items() if not admitted)
        raise deny(f"does not have {user}@{host} (group {job.group}) in its {lists}; ask a manager")
    most = queue.number("max_array_size")
    if most is not None and job.array and len(job.array.members) > most:
        detail = f"Requested array size too large, limit is {most} in queue {queue.name}"
        raise Refused(Code.BAD_ARRAY, f"{detail}; split it into several arrays")
    if not (disallowed := queue.items("disallowed_types")):
        return
    spec = job.spec
    for kind in (
        "interactive" if spec.interactive else "batch",
        "rerunable" if spec.rerunnable else "nonrerunable",
        "fault_tolerant" if spec.fault_tolerant else "fault_intolerant",
        "job_array" if job.array or any(task.spec.swept for task in job.tasks) else "",
    ):
        if kind in disallowed:
            raise deny(f"does not take jobs of type {kind}; choose another queue")


def require_room(state: ServerState, job: Job, queue: Queue, size: int) -> None:
    """Raises Refused unless the queue takes `size` more members of a job that it has admitted."""
    _require_access(state, job, queue)
    _require_space(state, job, queue, size, new_here=True)


def _require_space(state: ServerState, job: Job, queue: Queue, size: int, new_here: bool) -> None:
    if not queue.flag("enabled"):
        detail = f"queue {queue.name} is disabled; choose another, or ask an operator to qenable it"
        raise Refused(Code.QUEUE_DISABLED, detail)
    user = job.owner.user
    if job.number not in state.jobs or state.jobs[job.number].ended:
        quota.require_one_more(state, user)
    checks = [
        (Code.QUEUE_FULL, queue, "max_queuable", queue.name, ""),
        (Code.USER_QUEUE_FULL, queue, "max_user_queuable", queue.name, user),
        (Code.USER_QUEUE_FULL, state.settings, "max_user_queuable", WHOLE_SERVER, user),
    ]
    for code, holder, name, scope, whose in checks[: 3 if new_here else 2]:
        if not size or (most := holder.number(name)) is None:
            continue
        if (present := state.index.unfinished[scope, whose]) + size > most:
            where = f"queue {scope}" if scope else "the server"
            if size > most:
                detail = f"{size} jobs at once are more than the {name} of {where}, {most}"
                raise Refused(Code.EXCEEDS_LIMITS, detail)
            detail = (
                f"{where} has {present} jobs{whose and ' of ' + whose}, and its {name} is {most}"
            )
            raise Refused(code, f"{detail}; try again when some have finished")
    entitlements.require_queue_space(state, job)


def altered(state: ServerState, job: Job) -> Job:
    """Checks what qalter has changed against the job's account and the limits on queued jobs."""
    if job.spec.account != state.jobs[job.number].spec.account:
        job = fitted(state, job, state.queues[job.queue])
    job = transitions.with_shape(job)
    if not job.running:
        entitlements.require_queue_space(state, job)
    budgets.extend_reservations(state, job)
    return job


def with_account(state: ServerState, job: Job) -> Job:
    """New work in a job from before its owner had an account is charged like a new job."""
    charged = entitlements.with_default_account(state, job)
    return job if charged is job else transitions.with_shape(charged)


def fitted(state: ServerState, job: Job, queue: Queue) -> Job:
    """Replaces the job's defaults with this queue's, and checks it against the queue's limits."""
    known, key = check_cache.results(state), _request_key("defaults", job, queue)
    if (found := known.get(key)) is None:
        found = known[key] = _with_defaults(state, job, queue)
    resources, defaulted = found
    spec = replace(job.spec, resources=resources)
    if resources.get("wd") == "True" and not spec.init_dir:
        spec = replace(spec, init_dir=spec.workdir)
    job = replace(job, queue=queue.name, spec=spec, defaulted=defaulted)
    job = entitlements.with_default_account(state, job)
    require_fit(state, job, queue, job.tasks)
    # What a routing queue fills in goes on with the job, as if it had been asked for.
    return transitions.with_shape(replace(job, defaulted=()) if queue.routes else job)


def _request_key(check: str, job: Job, queue: Queue) -> object:
    spec = job.spec
    return check, queue.name, job.defaulted, spec.exclusive, spec.strict, *spec.resources.items()


def _with_defaults(state: ServerState, job: Job, queue: Queue) -> tuple[Resources, tuple[str, ...]]:
    """Returns the job's resources in this queue, and the names of those that are defaults."""
    asked = _asked(job)
    most, defaults = _maxima(state, queue), queue.each("resources_default")
    if not queue.routes:
        defaults = _merged(state.settings.each("resources_default"), defaults)
        defaults |= chunk_defaults(state, queue)
    resources = asked | _merged(defaults, asked)
    resources.pop("nodect", None)
    defaulted = tuple(name for name in resources if name not in asked)
    for name in defaulted:
        if name in most and (amount(name, resources[name]) or 0) > (amount(name, most[name]) or 0):
            resources[name] = most[name]
    request = parse_request(resources, job.spec.exclusive, job.spec.strict)
    if "nodes" in resources or "select" in resources:
        resources["nodect"] = str(request.pieces)
    return resources, defaulted


def _asked(job: Job) -> dict[str, str]:
    unasked = (*job.defaulted, "nodect")
    return {name: value for name, value in job.spec.resources.items() if name not in unasked}


def require_fit(state: ServerState, job: Job, queue: Queue, tasks: Sequence[Task]) -> None:
    """Each of the tasks must be within the queue's limits, the cluster's size and the job's cap."""
    entitlements.require_account(state, job)
    entitlements.require_level(state, job)
    known, routes, cap = check_cache.results(state), queue.routes, job.spec.max_cores
    for task in {task.spec.shape: task for task in tasks if not task.over}.values():
        job_for_task = job.for_task(task)
        key = _request_key("fit", job_for_task, queue)
        if is_new := key not in known:
            _require_within_queue(state, job_for_task, queue)
        if state.sharing.levels:
            _require_within_level(state, job_for_task, queue)
        if is_new:
            request = job_for_task.request
            if not routes:
                require_available(state, request, queue, f"queue {queue.name}")
                require_feasible(state, request, queue)
            if not request.reservation:  # A reservation may end, so that result is not kept.
                known[key] = True
        if not routes:
            budgets.require_affordable(state, job_for_task)
            preemption.require_protection(state, job_for_task)
        if cap and cap < (slots := job_for_task.request.slots):
            detail = f"task {task.id} needs {slots} cores, and the job is capped at {cap}"
            raise Refused(
                Code.EXCEEDS_LIMITS, f"{detail}; raise the cap, or ask for fewer", "max_cores"
            )


def _require_within_queue(state: ServerState, job: Job, queue: Queue) -> None:
    require_honoured(state, job.spec)
    request, asked, owner = job.request, _asked(job), f"queue {queue.name}"
    for name, value in _maxima(state, queue).items():
        require_within(state, owner, "max", name, value, asked, request.largest)
    for name, value in queue.each("resources_min").items():
        require_within(state, owner, "min", name, value, asked, request)


def _require_within_level(state: ServerState, job: Job, queue: Queue) -> None:
    entitlements.require_level(state, job)
    asked = job.spec.resources
    if level := state.sharing.levels.get(qos := asked.get("qos", "")):
        for name, value in level.each("resources_max").items():
            # A job with no walltime has no limit, unless a later queue gives it a default.
            given = asked if queue.routes or name != "walltime" else {name: "00:00:00"} | asked
            require_within(state, f"qos {qos}", "max", name, value, given, job.request.largest)


def _maxima(state: ServerState, queue: Queue) -> dict[str, str]:
    own = queue.each("resources_max")
    return own if queue.routes else state.settings.each("resources_max") | own


def _merged(weak: Resources, strong: Resources) -> dict[str, str]:
    """`strong` overrides `weak`, also where it asks for the same thing under another name."""
    hidden = set() if strong.keys().isdisjoint(WIDTHS) else set(WIDTHS)
    if not strong.keys().isdisjoint(MEMORY_PER_PROCESS):
        hidden.add("mem")
    chunks = strong.get("nodes", "") + strong.get("select", "")
    if "host_mem" in strong or (
        chunks and all(":mem=" in f":{each}" for each in chunks.split("+"))
    ):
        hidden.update(("mem", "pmem"))
    if "host_gpus" in strong or "gpus=" in chunks or "gpu" in strong.get("gres", "").lower():
        hidden.update(("gpus", "ngpus"))
    return {name: value for name, value in weak.items() if name not in hidden} | dict(strong)
