"""Checks the settings for preemption, and turns those for reservations into their rows."""

from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter

from torsion.model.cluster.standing_reservations import nodes_named, reservation_of
from torsion.model.errors import Code, Refused, did_you_mean
from torsion.model.resources.labels import any_of
from torsion.protocol.client.requests import QmgrObject
from torsion.server.core.config.reservations import require_no_hosts
from torsion.server.core.state import ServerState


def on_configured(state: ServerState, edited: Collection[tuple[QmgrObject, str]]) -> list[str]:
    """Returns warnings. Unknown names are no error, since a dump may define them further on."""
    queues = [name for kind, name in edited if kind is QmgrObject.QUEUE and name in state.queues]
    if queues:
        _require_no_circle(state)
    _store_standing_reservations(state)
    warnings = [
        _unknown_queue(state, f"queue {name} preempts", victim)
        for name in queues
        for victim in state.queues[name].items("preempts")
        if victim not in state.queues
    ]
    for kind, name in edited:
        if kind is QmgrObject.RESERVATION and name in state.settings.named(kind):
            warnings += _reservation_warnings(state, name)
    return warnings


def _unknown_queue(state: ServerState, subject: str, name: str) -> str:
    return f"{subject} {name}, but there is no such queue yet{did_you_mean(name, state.queues)}"


def _require_no_circle(state: ServerState) -> None:
    try:
        TopologicalSorter({n: q.items("preempts") for n, q in state.queues.items()}).prepare()
    except CycleError as error:
        circle = " preempts ".join(reversed(error.args[1]))
        detail = f"jobs would preempt one another in a circle: {circle}; leave one of these out"
        raise Refused(Code.BAD_VALUE, detail) from None


def _store_standing_reservations(state: ServerState) -> None:
    defined = state.settings.named(QmgrObject.RESERVATION)
    for row in list(state.reservations.values()):
        if row.standing and row.name not in defined:
            state.drop(row)
    for name, values in defined.items():
        had = state.reservations.get(name)
        if had and not had.standing:
            detail = f"setres has made a reservation {name}; first `releaseres {name}`"
            raise Refused(Code.INVALID_REQUEST, f"{detail}, or use another name")
        try:
            row = reservation_of(name, values, state.nodes.values())
        except ValueError as error:
            raise Refused(Code.BAD_VALUE, f"reservation {name}: {error}") from None
        require_no_hosts(state, row)
        if not row.nodes or (row.end is not None and row.end <= state.now):
            if had:
                state.drop(had)
        elif row != had:
            state.put(row)


def _reservation_warnings(state: ServerState, name: str) -> Iterator[str]:
    values = state.settings.named(QmgrObject.RESERVATION)[name]
    if not values:
        yield f"reservation {name} has no effect until its nodes are set"
    if not values.get("nodes"):
        return
    for item in any_of(values["nodes"]).split("|"):
        if not nodes_named(item, state.nodes.values()):
            yield f"reservation {name}: no node has the name or property {item}"
    row = reservation_of(name, values, state.nodes.values())
    if len(row.nodes) < int(values.get("node_count", 0)):
        yield f"reservation {name} has only {len(row.nodes)} of its {values['node_count']} nodes"
    if row.end is not None and row.end <= state.now:
        yield f"reservation {name} has no effect, since its last_day has passed"
    for queue in row.queues:
        if queue not in state.queues:
            yield _unknown_queue(state, f"reservation {name} admits queue", queue)
