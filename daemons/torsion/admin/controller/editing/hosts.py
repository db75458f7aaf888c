"""Adds, removes and changes the compute nodes in an inventory."""

import re
from collections.abc import Mapping

from torsion.admin.controller.editing.draft import InventoryEdit
from torsion.admin.controller.editing.places import Place, hosts_in
from torsion.admin.controller.editing.spelling import Scalar
from torsion.admin.controller.editing.values import node_variables, variable_for
from torsion.admin.controller.inventory.ansible_internals import raw_variables
from torsion.admin.controller.inventory.variables import (
    CLIENTS,
    NODES,
    NODES_FILE_SPELLINGS,
    SERVERS,
)
from torsion.admin.head.drift.configuration import Values
from torsion.model.errors import Failure, listed
from torsion.protocol.client.requests import QmgrObject

_RANGE = re.compile(r"(?P<before>.*?)\[(?P<span>[^:\]]*:[^:\]]*)(?P<step>:[^\]]*)?\](?P<after>.*)")
_NOTHING: dict[str, object] = {"pbs_gpus": 0, "pbs_properties": []}


def add_nodes(
    edit: InventoryEdit,
    pattern: str,
    values: Values,
    more: Mapping[str, object] | None = None,
    group: str = NODES,
) -> None:
    """`values` are the nodes' settings, and `more` are further host variables."""
    groups = _node_groups(edit)
    if group not in groups:
        raise Failure(f"{group} is not within {NODES}; choose one of {listed(sorted(groups))}")
    listings = [place for place in edit.places.listings() if place.group == group]
    if place := next((place for place in reversed(listings) if place.pattern), None):
        route = place.route[:-2]
    elif listings:
        place, route = listings[0], listings[0].route[:-1]
    else:
        first = next(iter(edit.inventory.groups.get(group, ())), edit.inventory.site.server.name)
        path = edit.places.file_of(first)
        place, route = Place(path, (), edit.places.document(path)), (group,)
    if isinstance(lone := place.document.get((*route, "hosts")), Scalar):
        place.document.set((*route, "hosts"), {lone.text: {}})
    place.document.set((*route, "hosts", pattern), {**(more or {}), **node_variables(values)})
    for name in hosts_in(pattern):
        edit.after[QmgrObject.NODE, name] = {k: v for k, v in values.items() if v not in ("", "0")}
        edit.moved.add(name)


def is_more_than_a_node(edit: InventoryEdit, name: str) -> bool:
    return any(name in edit.inventory.groups.get(group, ()) for group in (SERVERS, CLIENTS))


def remove_node(edit: InventoryEdit, name: str) -> None:
    """A head or a client stays one. Any other host leaves all of its groups."""
    stays, groups = is_more_than_a_node(edit, name), _node_groups(edit)
    places = [
        place
        for place in edit.places.listings()
        if place.names(name) and (place.group in groups or not stays)
    ]
    if not any(place.group in groups for place in places):
        edit.places.document(edit.places.file_of(name))  # which says why it cannot be edited
    for place in places:
        # `node[4:4]`, where node4 has an entry of its own too.
        taken = place.document.get(place.route[:-1])
        rest = [
            re.sub(r"([0-9]+|.)(?=\D*$)", r"[\1:\1]", each, count=1) if each in taken else each
            for each in without(place.pattern, name)
        ]
        if rest:
            place.document.split(place.route, rest)
        else:
            place.document.remove(place.route)
    del edit.after[QmgrObject.NODE, name]
    edit.moved.add(name)


def without(pattern: str, host: str) -> list[str]:
    """`n[1:9]` without n5 is `n[1:4]` and `n[6:9]`."""
    if not (ranged := _RANGE.fullmatch(pattern)):
        return []
    before, after, step = ranged["before"], ranged["after"], ranged["step"] or ""
    items = [each[1:] for each in hosts_in(f"x[{ranged['span']}{step}]")]
    at = next(index for index, item in enumerate(items) if host in hosts_in(before + item + after))

    def spanning(some: list[str]) -> list[str]:
        if len(some) > 1:
            return [f"{before}[{some[0]}:{some[-1]}{step}]{after}"]
        return [before + item + after for item in some]

    inner = without(before + items[at] + after, host)
    return [*spanning(items[:at]), *inner, *spanning(items[at + 1 :])]


def change_nodes(edit: InventoryEdit, changes: Mapping[str, Mapping[str, str | None]]) -> None:
    """Sets attributes of nodes. None unsets one."""
    by_variable: dict[str, dict[str, object]] = {}
    for name, changed in changes.items():
        key = QmgrObject.NODE, name
        edit.after[key] = {k: v for k, v in (edit.after[key] | dict(changed)).items() if v}
        variables = node_variables(edit.after[key])
        for variable in map(variable_for, changed):
            # Nothing is written out too, since a group might otherwise give its own.
            value = variables.get(variable, _NOTHING.get(variable, {}))
            by_variable.setdefault(variable, {})[name] = value
    for variable, wanted in by_variable.items():
        _set_variable(edit, variable, wanted)


def _set_variable(edit: InventoryEdit, ours: str, wanted: Mapping[str, object]) -> None:
    """What a group or a range gives is changed there only if that is right for all its nodes."""
    users: dict[tuple[Place | None, str], list[str]] = {}
    for name in wanted:
        users.setdefault(_definition(edit, name, ours), []).append(name)
    staying = [name for kind, name in edit.after if kind is QmgrObject.NODE and name not in wanted]
    for (place, variable), names in users.items():
        alike = all(wanted[name] == wanted[names[0]] for name in names)
        if place and alike and _is_only_for(edit, place, variable, names, staying):
            _put(edit, place, variable, wanted[names[0]])
            continue
        for name in names:
            _put(edit, _own_place(edit, name, place), variable, wanted[name])


def _put(edit: InventoryEdit, place: Place, variable: str, value: object) -> None:
    given = place.document.get((*place.route, variable))
    for name in given if isinstance(given, dict) else ():
        edit.check_written_out(place, (*place.route, variable, name))
    edit.put(place, (variable,), value)


def _definition(edit: InventoryEdit, name: str, variable: str) -> tuple[Place | None, str]:
    """Returns where a node's variable is defined, and its spelling there."""
    short = variable.removeprefix("pbs_")
    if short in NODES_FILE_SPELLINGS and short in raw_variables(edit.inventory.hostvars, name):
        variable = short
    return edit.places.definition(name, variable), variable


def _is_only_for(
    edit: InventoryEdit, place: Place, variable: str, names: list[str], others: list[str]
) -> bool:
    members = set(hosts_in(place.pattern) if place.pattern else edit.inventory.groups[place.group])
    given = place.document.get((*place.route, variable))
    if len(members) > 1 and isinstance(given, Scalar) and given.computed:
        return False
    sharing = (name for name in others if name in members and name not in edit.moved)
    return all(edit.places.definition(name, variable) != place for name in sharing)


def _own_place(edit: InventoryEdit, name: str, inherited: Place | None) -> Place:
    """Returns a place that is for this host alone, and takes precedence over `inherited`."""
    if own_file := edit.places.own_file("host_vars", name):
        return own_file
    listings = [place for place in edit.places.listings() if place.names(name)]
    if inherited and inherited.pattern and inherited in listings:  # then a later entry wins
        listings = listings[listings.index(inherited) :]
    if own := next((p for p in reversed(listings) if len(hosts_in(p.pattern)) == 1), None):
        return own
    if not listings:
        edit.places.document(edit.places.file_of(name))  # which says why it cannot be edited
        raise Failure(f"cannot find where {name} is listed; make host_vars/{name}.yml for it")
    last = listings[-1]
    return Place(last.path, (*last.route[:-1], name), last.document, last.group, name)


def _node_groups(edit: InventoryEdit) -> set[str]:
    nodes = edit.inventory.manager.groups.get(NODES)
    return {NODES, *(group.name for group in (nodes.get_descendants() if nodes else ()))}
