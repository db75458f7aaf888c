"""Slurm's phrase for each of the server's refusals."""

from collections.abc import Sequence

from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.partitions import partitions_of
from torsion.formats.slurm.submission import conditions
from torsion.formats.slurm.submission.conditions import FAILED
from torsion.formats.slurm.submission.geometry import (
    BAD_GRES,
    NO_SUCH_NODES,
    geometry_of,
    number_of,
    site_resources,
)
from torsion.formats.slurm.submission.options import Options
from torsion.formats.slurm.values import MEGABYTE
from torsion.model.cluster.node import Node
from torsion.model.errors import Code, Refused
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Submit

_POLICY = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
UNKNOWN_JOB = "Invalid job id specified"
DENIED = "Access/permission denied"
_PHRASES = {
    Code.UNKNOWN_JOB: UNKNOWN_JOB,
    Code.UNAUTHORIZED: DENIED,
    Code.BAD_HOST: DENIED,
    Code.UNKNOWN_QUEUE: "Invalid partition name specified",
    Code.NO_DEFAULT_QUEUE: "No partition specified or system default partition",
    Code.QUEUE_DISABLED: "Required partition not available (inactive or drain)",
    Code.QUEUE_DENIED: "User's group not permitted to use this partition",
    Code.BAD_USER: "Invalid user id",
    Code.BAD_DEPENDENCY: conditions.BAD_DEPENDENCY,
    Code.BAD_ARRAY: "Invalid job array specification",
    Code.UNKNOWN_NODE: "Invalid node name specified",
    Code.JOB_RUNNING: "Job is no longer pending execution",
    Code.NOT_RERUNNABLE: "Requested operation is presently disabled",
    **dict.fromkeys((Code.QUEUE_FULL, Code.USER_QUEUE_FULL, Code.EXCEEDS_LIMITS), _POLICY),
}
_BAD_FIELDS = {
    "account": "Invalid account or account/partition combination specified",
    "resources.qos": "Invalid qos specification",
    "resources.gpu_type": "Requested node configuration is not available",
}


def phrase_of(refusal: Refused) -> str:
    return _PHRASES.get(refusal.code) or _BAD_FIELDS.get(refusal.field, "Invalid argument")


def of_submission(
    options: Options,
    request: Submit,
    refusal: Refused,
    cluster: tuple[Description, Sequence[Node]] | None,
) -> SlurmError:
    """Slurm has a phrase for each way of not fitting, so those are told apart by the `cluster`."""
    phrase = (cluster and _misfit(options, request, *cluster)) or FAILED + phrase_of(refusal)
    if phrase.endswith(_POLICY) and "feasible nodes" in refusal.detail:
        phrase = NO_SUCH_NODES
    elif refusal.code is Code.UNKNOWN_QUEUE:
        phrase = f"invalid partition specified: {request.queue[:60]}\n{phrase}"
    return SlurmError(phrase, refusal.detail)


def _misfit(options: Options, request: Submit, cluster: Description, every: Sequence[Node]) -> str:
    wanted = request.queue or cluster.settings.text("default_queue")
    partition = next((each for each in partitions_of(cluster) if each.queue.name == wanted), None)
    if partition is None:
        return ""
    nodes = [node for node in every if partition.has(node)]
    shape, resources = geometry_of(options), request.spec.resources
    tasks = shape.tasks or (shape.least_nodes or 1) * (shape.tasks_per_node or 1)
    limit, asked = partition.most_seconds, number_of(options, "time") * 60
    names = {name for node in every for name in (node.name, *node.aliases)}
    known = names.union(*(node.properties for node in every))
    counted = cluster.settings.each("resources_available")
    memory = max(number_of(options, "mem"), number_of(options, "mem-per-cpu")) * MEGABYTE
    checks = {
        conditions.BAD_FEATURE: not known.issuperset(
            resources.get("feature", "").replace("|", ":").replace(":", " ").split()
        ),
        conditions.BAD_LICENCE: any(
            not counted.get(name, "").isdigit() or count > int(counted[name])
            for name, count in conditions.licences(options.get("licenses", ""))
        ),
        "Requested reservation is invalid": "advres" in resources
        and all(each.name != resources["advres"] for each in cluster.reservations),
        "Node count specification invalid": shape.least_nodes > len(nodes),
        "More processors requested than permitted": tasks * shape.cpus_per_task
        > sum(node.np for node in nodes),
        "Requested time limit is invalid (missing or exceeds some limit)": bool(
            limit and "time" in options and not 0 < asked <= limit
        ),
    }
    defined = {name.lower() for name in cluster.settings.objects.get("resource", ())}
    if not defined.issuperset(name.lower() for name in site_resources(options)):
        return BAD_GRES
    if memory > max((node.memory or memory for node in nodes), default=memory):
        return f"Memory specification can not be satisfied\n{NO_SUCH_NODES}"
    return next((FAILED + phrase for phrase, applies in checks.items() if applies), "")
