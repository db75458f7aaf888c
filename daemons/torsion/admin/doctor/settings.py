"""Settings that an earlier release stored, and that could not be set today."""

from collections.abc import Iterator

from torsion.admin.doctor.facts import Survey
from torsion.admin.doctor.findings import Finding, fault, qmgr
from torsion.formats.site_text import quoted
from torsion.model.attributes import Attribute, Kind, split_list
from torsion.model.replies import Description
from torsion.model.settings import NODE_ATTRIBUTES, QUEUE_ATTRIBUTES, SERVER_ATTRIBUTES
from torsion.server.core.drafts import item_fault

_MEANWHILE = {
    "authorized_users": ", and only those whom it lists may submit",
    "ghost_queue": ", and the queue takes no jobs",
    "acl": ", and the node stays offline",
    "TTL": ", and the node stays offline",
}


def unsupported_settings(survey: Survey, description: Description) -> Iterator[Finding]:
    yield from _findings("server", SERVER_ATTRIBUTES, description.settings.values)
    for queue in description.queues:
        yield from _findings(f"queue {queue.name}", QUEUE_ATTRIBUTES, queue.values)
    for name, row in (survey.nodes or {}).items():
        yield from _findings(f"node {name}", NODE_ATTRIBUTES, row.node.kept)


def _findings(
    target: str, attributes: dict[str, Attribute], values: dict[str, str]
) -> Iterator[Finding]:
    for key, value in values.items():
        attribute = attributes.get(key.partition(".")[0])
        if attribute and attribute.refuses(value):
            text = f"{target} has {key} = {value}, which is not supported{_MEANWHILE.get(key, '')}"
            yield fault(text, f"{attribute.instead}; run {qmgr(f'unset {target} {key}')}")
        elif attribute and attribute.effective and attribute.kind is Kind.LIST:
            for item in split_list(value):
                if wrong := item_fault(key, item):
                    remove = qmgr(f"set {target} {key} -= {quoted(item)}")
                    text = f"{target} has {item} in {key}, but {wrong}"
                    yield fault(text, f"run {remove}, and add what was meant")
