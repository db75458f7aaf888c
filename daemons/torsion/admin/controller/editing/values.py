"""Converts qmgr's text values to the types and the nesting that an inventory uses."""

from collections.abc import Mapping
from typing import Any

from torsion.admin.controller.inventory.variables import NODE_ATTRIBUTES, NODE_RESOURCES
from torsion.formats.torque.attribute_edits import is_node_extra
from torsion.formats.torque.qmgr_language import ATTRIBUTES
from torsion.model.cluster.attributes import AttributeKind, split_list
from torsion.protocol.client.requests import QmgrObject


def typed(target: QmgrObject, entry: str, value: str) -> object:
    kind = ATTRIBUTES[target][entry.partition(".")[0]].kind
    if kind is AttributeKind.FLAG:
        return value == "True"
    if kind is AttributeKind.LIST:
        return split_list(value)
    digits = value.removeprefix("-")
    is_number = digits.isdecimal() and len(digits) < 16 and str(int(value)) == value
    return int(value) if is_number else value


def nested(target: QmgrObject, values: Mapping[str, str]) -> dict[str, Any]:
    """Nests dotted names, so `resources_max.cput` becomes `cput` under `resources_max`."""
    attributes: dict[str, Any] = {}
    for entry, value in values.items():
        attribute, _, part = entry.partition(".")
        holder = attributes.setdefault(attribute, {}) if part else attributes
        holder[part or attribute] = typed(target, entry, value)
    return attributes


def node_variables(values: Mapping[str, str]) -> dict[str, object]:
    variables: dict[str, Any] = {}
    for entry, value in values.items():
        data = typed(QmgrObject.NODE, entry, value)
        if is_node_extra(entry):
            variables.setdefault(variable_for(entry), {})[entry.partition(".")[2] or entry] = data
        else:
            variables[variable_for(entry)] = data
    return variables


def variable_for(entry: str) -> str:
    """The host variable that holds one of a node's settings."""
    if not is_node_extra(entry):
        return f"pbs_{entry}"
    return NODE_RESOURCES if "." in entry else NODE_ATTRIBUTES
