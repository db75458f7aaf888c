"""Edits an inventory until parts of it agree with another configuration."""

from collections.abc import Sequence

from torsion.admin.controller.editing import hosts, settings
from torsion.admin.controller.editing.draft import InventoryEdit
from torsion.admin.head.drift.configuration import SERVER, Configuration, Key, named
from torsion.model.cluster.object_kinds import OBJECT_KINDS
from torsion.model.errors import Failure
from torsion.protocol.client.requests import QmgrObject


def apply_changes(
    edit: InventoryEdit, changes: Sequence[tuple[Key, str]], wanted: Configuration
) -> None:
    """Each change names an attribute to take from `wanted`, or with none the whole object."""
    node_changes: dict[str, dict[str, str | None]] = {}
    for key, attribute in changes:
        (target, name), values = key, wanted.get(key)
        if values is None:
            if target is QmgrObject.NODE:
                hosts.remove_node(edit, name)
            elif target in OBJECT_KINDS:
                settings.remove_object(edit, key)
        elif attribute and target is QmgrObject.NODE:
            node_changes.setdefault(name, {})[attribute] = values.get(attribute)
        elif attribute:
            settings.set_attribute(edit, key, attribute, values.get(attribute))
        elif target is QmgrObject.QUEUE:
            # As qmgr has it: a queue is off until it is switched on.
            switches = {each: values.get(each, "False") for each in ("enabled", "started")}
            settings.add_queue(edit, name, values | switches)
        elif target is QmgrObject.NODE:
            hosts.add_nodes(edit, name, values)
        else:
            settings.add_object(edit, key, values)
    hosts.change_nodes(edit, node_changes)
    # Queues are removed last, when any new default queue is in place.
    for key, _ in changes:
        if key[0] is QmgrObject.QUEUE and key not in wanted:
            if edit.after[SERVER].get("default_queue") == key[1]:
                advice = "set default_queue with qmgr, and capture the server too"
                raise Failure(f"{named(key)} is the inventory's default; {advice}")
            settings.remove_object(edit, key)
