"""Records who last changed each setting."""

from collections.abc import Container
from itertools import islice

from msgspec.structs import replace

from torsion.model.cluster.audit import EXISTENCE, Edited, Edits
from torsion.protocol.client.audit import EditPage, ListEdits
from torsion.server.core.access import Requestor, Role
from torsion.server.core.state import ServerState

_PAGE_ROWS = 200
_LONGEST_TEXT = 300


def record(
    state: ServerState, requestor: Requestor, blank: Edits, changes: dict[str, str], declared: bool
) -> None:
    """`changes` describes each changed attribute of the object that the empty `blank` names."""
    earlier = state.edits.get(blank.key, blank).last
    if EXISTENCE in changes:
        earlier, changes = {}, {EXISTENCE: changes[EXISTENCE]}
    made = {
        attribute: Edited(str(requestor), state.now, text[:_LONGEST_TEXT], declared)
        for attribute, text in changes.items()
    }
    state.put(replace(blank, last=earlier | made))


def adopt(state: ServerState, declared: Container[str]) -> None:
    """A setting from qmgr counts as the inventory's once the inventory declares it too."""
    for edits in list(state.edits.values()):
        last = {
            name: replace(edit, declared=True) if f"{edits.key} {name}" in declared else edit
            for name, edit in edits.last.items()
        }
        if last != edits.last:
            state.put(replace(edits, last=last))


def forget_departed(state: ServerState) -> None:
    """The deletion of an object is of interest only while the inventory lists it."""
    present = {"server": ("",), "queue": state.queues, "node": state.nodes}
    for edits in list(state.edits.values()):
        if edits.name not in present.get(edits.target, state.settings.named(edits.target)):
            state.drop(edits)


def list_edits(state: ServerState, requestor: Requestor, query: ListEdits) -> EditPage:
    requestor.require(Role.OPERATOR, "reading who changed the configuration")
    first = max(0, query.cursor)
    last = first + _PAGE_ROWS
    rows = list(islice(state.edits.values(), first, last))
    return EditPage(rows, last if last < len(state.edits) else None)
