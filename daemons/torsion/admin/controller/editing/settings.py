"""Adds, removes and changes the server's attributes, queues and other objects in an inventory."""

from collections.abc import Mapping
from typing import Any

from torsion.admin.controller.editing.document import Route
from torsion.admin.controller.editing.draft import InventoryEdit
from torsion.admin.controller.editing.places import Place
from torsion.admin.controller.editing.spelling import Scalar, as_data
from torsion.admin.controller.editing.values import nested, typed
from torsion.admin.controller.inventory.attributes import SHORTHANDS, host_test, on_heads
from torsion.admin.head.drift.configuration import SERVER, SWITCHES, Key, Values
from torsion.model.cluster.account_names import host_of, share_key
from torsion.model.cluster.attributes import split_list
from torsion.model.cluster.object_kinds import OBJECT_KINDS
from torsion.model.resources import resource_names
from torsion.protocol.client.requests import QmgrObject

_QUEUES, _SERVER = "pbs_queues", "pbs_server_attributes"
_PEOPLE = ("managers", "operators")


def set_attribute(edit: InventoryEdit, key: Key, attribute: str, value: str | None) -> None:
    """Sets an attribute of the server or of a named object. None unsets it."""
    value = value or ("False" if attribute in SWITCHES else None)
    if value and attribute in _PEOPLE:  # in an inventory, a bare name is somebody on the head
        is_host = host_test(edit.inventory.site.hosts, edit.inventory.site.settings)
        value = ",".join(x if host_of(x, is_host) else f"{x}@*" for x in split_list(value))
    if value:
        edit.after[key][attribute] = value
    else:
        edit.after[key].pop(attribute, None)
    head = edit.inventory.site.server.name
    place = edit.places.definition(head, f"pbs_{attribute}") if attribute in SHORTHANDS else None
    if place and key == SERVER:
        holder: Route = ()
        route: Route = (f"pbs_{attribute}",)
    else:
        place, holder = _server(edit) if key == SERVER else _object(edit, key)
        edit.check_written_out(place, (*place.route, *holder))
        route = _route_to(place.document.get((*place.route, *holder)) or {}, attribute)
    old = place.document.get((*place.route, *holder, *route))
    edit.put(place, (*holder, *route), _written(edit, key, attribute, value, old))
    if len(route) == 2 and place.document.get((*place.route, *holder, route[0])) == {}:
        edit.put(place, (*holder, route[0]), None)
    if attribute == "route_destinations":  # which would otherwise decide the queue's type
        set_attribute(edit, key, "queue_type", edit.after[key]["queue_type"])


def add_queue(edit: InventoryEdit, name: str, values: Values) -> None:
    kind = "Route" if "route_destinations" in values else "Execution"
    implied = {"queue_type": kind, "enabled": "True", "started": "True"}
    edit.after[QmgrObject.QUEUE, name] = implied | values
    edit.after[SERVER].setdefault("default_queue", name)
    written = {k: v for k, v in values.items() if implied.get(k) != v}
    add_object(edit, (QmgrObject.QUEUE, name), written)


def add_object(edit: InventoryEdit, key: Key, values: Values) -> None:
    target, name = key
    edit.after.setdefault(key, dict(values))
    attributes = nested(target, values)
    place, variable, named = _objects(edit, target)
    if isinstance(named, list):
        _relist(place, variable, [*named, as_data({"name": name, **attributes})])
    else:
        edit.put(place, (variable, name), attributes)


def remove_object(edit: InventoryEdit, key: Key) -> None:
    del edit.after[key]
    place, variable, named = _objects(edit, key[0])
    if isinstance(named, list):
        _relist(place, variable, [each for each in named if not _is_named(each, key[1])])
    else:
        named.pop(key[1], None)


def _relist(place: Place, variable: str, named: list[Any]) -> None:
    """Replaces the list in a step of its own, so that the other items keep their lines."""
    place.document.text()
    place.document.set((*place.route, variable), named)
    place.document.text()


def _written(
    edit: InventoryEdit, key: Key, attribute: str, value: str | None, old: object
) -> object:
    site = edit.inventory.site
    items = split_list(value or "")
    if attribute == "host_aliases":
        implied = {f"{host.name}:{alias}" for host in site.hosts for alias in host.aliases}
        return [item for item in items if item not in implied] or None
    if attribute in _PEOPLE:
        had = old if isinstance(old, list) else [old]
        heads = [head.name for head in site.servers]
        is_host = host_test(site.hosts, site.settings)
        meant = {x.text: on_heads(x.text, heads, is_host) for x in had if isinstance(x, Scalar)}
        bare = {one: text for text, each in meant.items() if {*each} <= {*items} for one in each}
        return list(dict.fromkeys(bare.get(item, item) for item in items)) or None
    return typed(key[0], attribute, value) if value else None


def _route_to(given: Mapping[str, Any], entry: str) -> Route:
    """Returns where an entry is written (nested or dotted, in any case), or where it fits."""
    attribute, _, part = entry.partition(".")

    def is_part(name: str) -> bool:
        return part in (name, share_key(name)) or (
            name.lower() == part and part in resource_names.KNOWN
        )

    keys = [key for key in given if key.partition(".")[0].lower() == attribute.lower()]
    for key in keys:
        if is_part(key.partition(".")[2]):
            return (key,)
        for inner in filter(is_part, given[key] if isinstance(given[key], dict) else ()):
            return key, inner
    if not part or (keys and all("." in key for key in keys)):
        return (entry,)
    return next((key for key in keys if "." not in key), attribute), part


def _server(edit: InventoryEdit) -> tuple[Place, Route]:
    return _cluster_place(edit, _SERVER), (_SERVER,)


def _object(edit: InventoryEdit, key: Key) -> tuple[Place, Route]:
    place, variable, named = _objects(edit, key[0])
    if not isinstance(named, list):
        return place, (variable, key[1])
    found = (index for index, each in enumerate(named) if _is_named(each, key[1]))
    return place, (variable, next(found))


def _objects(edit: InventoryEdit, target: QmgrObject) -> tuple[Place, str, Any]:
    """Returns the place, the name and the value of the variable that holds a kind of object."""
    variable = _QUEUES if target is QmgrObject.QUEUE else OBJECT_KINDS[target].variable
    place = _cluster_place(edit, variable)
    route = (*place.route, variable)
    if variable == _QUEUES and not place.has(_QUEUES):  # the queue of an inventory without any
        edit.put(place, (_QUEUES,), {name: {} for name in edit.inventory.site.queues})
    edit.check_written_out(place, route)
    named = place.document.get(route)
    for index in range(len(named)) if isinstance(named, list) else ():
        edit.check_written_out(place, (*route, index, "name"))
    return place, variable, named


def _is_named(item: Any, name: str) -> bool:
    return bool(item["name"].text.strip() == name)


def _cluster_place(edit: InventoryEdit, variable: str) -> Place:
    """Returns where a variable is defined, or else where the group `all` has its variables."""
    places, head = edit.places, edit.inventory.site.server.name
    if defined := places.definition(head, variable):
        return defined
    if own_file := places.own_file("group_vars", "all"):
        return own_file
    path = places.file_of(head)
    return Place(path, ("all", "vars"), places.document(path), "all")
