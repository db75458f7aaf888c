"""Checks that a job can get into each queue, and can start from it."""

from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from torsion.admin.host.doctor.facts import ClusterFacts
from torsion.admin.host.doctor.findings import (
    RUN_SITE,
    Finding,
    counted,
    fault,
    or_else,
    qmgr,
    warning,
)
from torsion.model.cluster.settings import AttributeValues, Queue
from torsion.model.errors import listed
from torsion.model.job.job import JobState
from torsion.model.resources.parsing import parse_request
from torsion.protocol.client.replies import Description

_JOB_LIMITS = (
    "max_queuable", "max_user_queuable", "max_running", "max_running_slots", "max_user_run",
    "max_user_slots", "max_group_run", "max_group_slots",
)  # fmt: skip


def queues(cluster: ClusterFacts) -> list[Finding]:
    if not (description := cluster.description):
        return []
    if not description.queues:
        return [fault("the server has no queue", f"add one to pbs_queues, and {RUN_SITE}")]
    by_name = queues_by_name(cluster, description)
    default = description.settings.text("default_queue")
    findings = [
        *_default(description, by_name),
        *_zero_limits(description.settings, "server", True),
    ]
    for queue in by_name.values():
        findings += [*_switches(description, queue), *_routes(queue, by_name)]
        findings += _nodes_of(cluster, queue)
        if queue.flag("enabled"):
            findings += _zero_limits(queue, f"queue {queue.name}", queue.name == default)
    taking = [queue.name for queue in description.queues if queue.flag("enabled")]
    if not taking and default not in by_name:
        findings.append(fault("every queue is disabled", "run `qenable QUEUE`"))
    return or_else(findings, f"open for jobs: {listed(taking)}; the default is {default}")


def queues_by_name(cluster: ClusterFacts, description: Description) -> dict[str, Queue]:
    """Returns the queues, with @SERVER cut from each route destination that is one of them."""
    names = {queue.name for queue in description.queues}

    def local(destination: str) -> str:
        name, _, server = destination.partition("@")
        typed, ours = server.partition(":")[0], (description.server, *cluster.server_hosts)
        here = not typed or any(cluster.names.means(typed, host) for host in ours)
        return name if here and name in names else destination

    return {
        queue.name: replace(
            queue,
            values=queue.values
            | {"route_destinations": ",".join(map(local, _destinations(queue)))},
        )
        for queue in description.queues
    }


def leads_to_execution(
    name: str, by_name: Mapping[str, Queue], passes: Callable[[Queue], bool]
) -> bool:
    """Whether a job gets from this queue to one that runs it, through those that it `passes`."""
    ahead = [name]
    for each in ahead:
        if each in by_name and passes(queue := by_name[each]):
            if not queue.routes:
                return True
            ahead += [onward for onward in _destinations(queue) if onward not in ahead]
    return False


def _destinations(queue: Queue) -> list[str]:
    return queue.items("route_destinations")


def _default(description: Description, by_name: Mapping[str, Queue]) -> Iterator[Finding]:
    name = description.settings.text("default_queue")
    direct = [q.name for q in description.queues if not q.flag("from_route_only")] or ["QUEUE"]
    fix = f"choose one, as with {qmgr(f'set server default_queue = {direct[0]}')}"
    if not name:
        yield warning("there is no default queue, so qsub needs -q", fix)
    elif name not in by_name:
        yield fault(f"the default queue {name} does not exist", fix)
    elif by_name[name].flag("from_route_only"):
        yield fault(f"the default queue {name} takes jobs only from a routing queue", fix)
    elif not by_name[name].flag("enabled"):
        text = f"the default queue {name} is disabled, so qsub is refused"
        yield fault(text, f"run `qenable {name}`")
    elif leads_to_execution(name, by_name, lambda _: True) and not leads_to_execution(
        name, by_name, lambda q: q.name == name or (q.flag("enabled") and q.flag("started"))
    ):
        text = f"every route from the default queue {name} is disabled or stopped"
        yield fault(text, "run `qenable` and `qstart` on a queue that it routes to")


def _switches(description: Description, queue: Queue) -> Iterator[Finding]:
    counts = description.counts_by_queue.get(queue.name)
    waiting = counts.states.get(JobState.QUEUED, 0) if counts else 0
    is_default = queue.name == description.settings.text("default_queue")
    if not queue.flag("started") and (waiting or is_default or queue.flag("enabled")):
        text = f"queue {queue.name} is stopped, with {counted(waiting, 'job')} waiting"
        yield (fault if is_default else warning)(text, f"run `qstart {queue.name}`")


def _zero_limits(holder: AttributeValues, target: str, in_the_way: bool) -> Iterator[Finding]:
    """`qstat -Q` shows 0 for no limit, so operators set it to lift one."""
    for name in _JOB_LIMITS:
        if holder.values.get(name) == "0":
            fix = f"for no limit, run {qmgr(f'unset {target} {name}')}"
            text = f"{name} of the {target} is 0, which lets no job through"
            yield (fault if in_the_way else warning)(text, fix)


def _routes(queue: Queue, by_name: Mapping[str, Queue]) -> Iterator[Finding]:
    if not (queue.routes and queue.flag("enabled")):
        return
    if not leads_to_execution(queue.name, by_name, lambda _: True):
        fix = f"run {qmgr(f'set queue {queue.name} route_destinations += QUEUE')}"
        yield fault(f"no route from queue {queue.name} ends in an execution queue", fix)
        return
    for name in _destinations(queue):
        if name not in by_name:
            fix = f"run {qmgr(f'set queue {queue.name} route_destinations -= {name}')}"
            yield warning(f"queue {queue.name} routes to {name}, which does not exist here", fix)


def _nodes_of(cluster: ClusterFacts, queue: Queue) -> Iterator[Finding]:
    wanted = queue.node_labels
    labels = parse_request({"neednodes": wanted}).chunks[0].labels
    if not (labels and cluster.nodes and queue.flag("enabled")):
        return
    if not any(all(map(row.node.has, labels)) for row in cluster.nodes.values()):
        tie = (
            "features_required"
            if queue.text("features_required")
            else "resources_default.neednodes"
        )
        fix = f"add that to a node's pbs_properties, or change {tie}"
        yield fault(f"queue {queue.name} needs nodes with {wanted}, and there is none", fix)
