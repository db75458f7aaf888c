"""Sets attributes of the server or of one queue, for the modules pbs_server and pbs_queue."""

import msgspec

from torsion.admin.chores.kinds import ChoreResult
from torsion.admin.chores.program import answer_request
from torsion.commands.framework.session import Session
from torsion.formats.torque import attribute_edits
from torsion.protocol.client.replies import Description, Done
from torsion.protocol.client.requests import (
    Assignment,
    Configure,
    Describe,
    QmgrCommand,
    QmgrObject,
)


class SetAttributes(msgspec.Struct, frozen=True):
    queue: str | None = None  # None stands for the server
    present: bool = True
    attributes: dict[str, str | None] = {}  # None unsets one
    dry_run: bool = False


def set_attributes(session: Session, request: SetAttributes) -> ChoreResult:
    old = _current(session, request.queue)
    if old is None and not request.present:
        return ChoreResult()
    command = _command(request, exists=old is not None)
    if request.dry_run:
        return _predict(command, old)
    done = session.ask(Configure((command,)), Done)
    new = _current(session, request.queue) or {}
    return ChoreResult(list(done.lines), list(done.warnings), attributes=new)


def _current(session: Session, queue: str | None) -> dict[str, str] | None:
    description = session.ask(Describe(), Description)
    if queue is None:
        return description.settings.values
    return next((each.values for each in description.queues if each.name == queue), None)


def _command(request: SetAttributes, exists: bool) -> QmgrCommand:
    target, names = (
        (QmgrObject.SERVER, ()) if request.queue is None else (QmgrObject.QUEUE, (request.queue,))
    )
    if not request.present:
        return QmgrCommand("delete", target, names)
    wanted = request.attributes
    if not exists:  # A new queue gets the same defaults as one in the inventory.
        routes = "route_destinations" in map(str.lower, wanted)
        queue_type = "Route" if routes else "Execution"
        wanted = {"queue_type": queue_type, "enabled": "True", "started": "True", **wanted}
    assignments = tuple(
        Assignment(name, "" if value is None else "=", value or "")
        for name, value in wanted.items()
    )
    return QmgrCommand("set" if exists else "create", target, names, assignments)


def _predict(command: QmgrCommand, old: dict[str, str] | None) -> ChoreResult:
    """Makes the edit on a copy, with the server's own code."""
    subject = " ".join((command.target, *command.names))
    if command.verb == "delete":
        return ChoreResult([f"{subject}: deleted"])
    new = dict(old or {})
    for assignment in command.assignments:
        attribute, key = attribute_edits.resolve(command.target, assignment.attribute)
        attribute_edits.assign(new, attribute, key, assignment)
    changes = ["created"] if old is None else []
    changes += [text for _, text in attribute_edits.differences(old or {}, new)]
    return ChoreResult([f"{subject}: {change}" for change in changes], attributes=new)


if __name__ == "__main__":
    answer_request(SetAttributes, set_attributes)
