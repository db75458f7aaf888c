"""Applies qmgr's commands, and the settings that the inventory declares."""

import re
from collections.abc import Iterator, Sequence
from hashlib import blake2b

from msgspec.structs import replace

from torsion.formats.torque import attribute_edits
from torsion.formats.torque.attribute_edits import is_node_extra
from torsion.model.cluster.object_kinds import OBJECT_KINDS
from torsion.protocol.client.replies import Done, Result
from torsion.protocol.client.requests import Configure, Declare, QmgrCommand, QmgrObject
from torsion.server.core.access import Requestor, Role
from torsion.server.core.config import audit
from torsion.server.core.config.transaction import SERVER, QmgrTransaction, naming
from torsion.server.core.run import recall
from torsion.server.core.state import ServerState

_IN_NODES_FILE = ("np", "gpus", "properties")


def configure(state: ServerState, requestor: Requestor, request: Configure) -> Done:
    edit = QmgrTransaction(state, requestor)
    for command in request.directives:
        edit.apply(command)
    recall.after_reconfiguration(state)
    return edit.save()


class DryRun(Exception):
    """Carries the result of a dry run to the router, which undoes the request's changes."""

    def __init__(self, done: Result) -> None:
        self.done = done


def apply_inventory(state: ServerState, requestor: Requestor, request: Declare) -> Done:
    done = declare(state, requestor, request.directives)
    if request.dry_run:
        raise DryRun(done)
    return done


def nodes_digest(commands: Sequence[QmgrCommand]) -> str:
    nodes = [
        (each.names, each.assignments)
        for each in commands
        if each.target is QmgrObject.NODE and each.verb == "create"
    ]
    return blake2b(repr(nodes).encode(), digest_size=16).hexdigest()


def declare(
    state: ServerState,
    requestor: Requestor,
    commands: Sequence[QmgrCommand],
    only_nodes: bool = False,
) -> Done:
    """See `requests.Declare`. A declared setting is named `target name [attribute]`."""
    requestor.require(Role.MANAGER, "applying the inventory")
    edit, declared = (
        QmgrTransaction(state, requestor, declared=True),
        dict.fromkeys(_declared(commands)),
    )
    for setting in [*state.settings.declared, *declared]:
        target, name, entry = setting.split(" ")
        key = QmgrObject(target), name
        values = edit.draft(key)
        if only_nodes and (key[0] is not QmgrObject.NODE or is_node_extra(entry)):
            declared[setting] = None
        elif values is None:
            continue
        elif key == SERVER or f"{target} {name} " in declared:
            values.pop(attribute_edits.stored_key(values, entry), None)
        elif not edit.jobs_in(key):
            edit.delete(key)
        elif key[0] in OBJECT_KINDS:
            edit.warnings.append(
                f"{target} {name} has left the inventory but jobs still use it; the next run "
                "after they finish removes it"
            )
            declared.setdefault(f"{target} {name} gone")
        else:
            values |= {"enabled": "False"} if key[0] is QmgrObject.QUEUE else {"state": "offline"}
            edit.warnings.append(
                f"{target} {name} has left the inventory but still has jobs, so it only takes no "
                "more; the next run after they finish removes it"
            )
            declared.setdefault(f"{target} {name} gone")
    for command in commands:
        edit.apply(command, lenient=True)
    recall.after_reconfiguration(state)
    done = edit.save()
    if not only_nodes:
        audit.forget_departed(state)
        audit.adopt(state, declared)
    settings = replace(state.settings, declared=tuple(declared), nodes_file=nodes_digest(commands))
    if settings != state.settings:
        state.put(settings)
    return done


def _declared(commands: Sequence[QmgrCommand]) -> Iterator[str]:
    for command in commands:
        target = command.target
        with naming(command.source):
            entries = [
                attribute_edits.resolve(target, each.attribute)[1] for each in command.assignments
            ]
        if target is QmgrObject.NODE and command.verb == "create":
            entries += _IN_NODES_FILE
        for name in command.names if target is not QmgrObject.SERVER else ("",):
            if re.fullmatch(r"[\w.-]*", name):
                yield from (f"{target} {name} {entry}" for entry in ("", *entries))
