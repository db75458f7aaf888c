"""Keeps the settings and the jobs consistent with the definitions of the site's resources."""

from collections.abc import Mapping

from torsion.model.errors import Code, Refused
from torsion.model.job.job import Job
from torsion.model.resources.definitions import Definition
from torsion.model.resources.resource_names import RESERVED
from torsion.server.core.state import ServerState

# OpenPBS's sites must create ngpus, and mean by it what it means here.
_USUAL = ("ngpus",)


def jobs_using(state: ServerState, name: str) -> int:
    """How many unfinished jobs ask for the resource."""
    if name.lower() in RESERVED:
        return 0
    jobs = state.jobs.counted()
    return sum(count for job, count in jobs if not job.ended and _asks_for(job, name.lower()))


def _asks_for(job: Job, name: str) -> bool:
    for task in job.tasks:
        request = job.for_task(task).request
        named = [*request.named, *(each for chunk in request.chunks for each in chunk.named)]
        group = request.hosts.group if request.hosts else ""
        if name in (group.lower(), *(each.lower() for each, _ in named)):
            return True
    return False


def check_definition(
    state: ServerState, name: str, old: Mapping[str, str] | None, new: Mapping[str, str]
) -> str:
    """Returns a warning, or an empty string. Raises Refused."""
    definition = Definition(name, **new)
    try:
        definition.require_sound()
    except ValueError as error:
        raise Refused(Code.BAD_VALUE, f"resource {name}: {error}") from None
    if old is None:
        for other in state.settings.named("resource"):
            if other != name and other.lower() == name.lower():
                raise Refused(Code.BAD_VALUE, f"{name} and {other} are one name; keep one spelling")
        is_taken = name.lower() in RESERVED and name not in _USUAL
        return f"resource {name} is built in, and keeps its built-in meaning" * is_taken
    if _meaning(Definition(name, **old)) != _meaning(definition) and (
        count := jobs_using(state, name)
    ):
        detail = f"{count} unfinished jobs ask for resource {name}, so its type and flag must stay"
        raise Refused(Code.INVALID_REQUEST, f"{detail}; wait, or qdel them")
    return ""


def _meaning(definition: Definition) -> tuple[str, set[str]]:
    return definition.type, set(definition.flag) - set("mir")


def entries_for(values: Mapping[str, str], name: str) -> list[str]:
    """The entries of an object's attributes that are about this resource."""
    return [
        entry
        for entry in values
        if entry.partition(".")[2].lower() == name.lower()
        and any(word in entry.partition(".")[0] for word in ("resources_", "_res", "default_chunk"))
    ]
