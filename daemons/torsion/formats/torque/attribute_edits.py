"""Applies qmgr's assignments to the attributes of the server, a queue or a node."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache

from msgspec.structs import replace

from torsion.formats.torque.qmgr_language import ATTRIBUTES
from torsion.model.cluster.account_names import (
    GROUP_NAME,
    HOST_PATTERN,
    MAIL_RECIPIENT,
    SHARE_HOLDER,
    USER_NAME,
    name_key,
    share_key,
)
from torsion.model.cluster.attributes import (
    BY_RESOURCE,
    LIMIT_LISTS,
    WITH_PARTS,
    Attribute,
    AttributeKind,
    split_list,
)
from torsion.model.cluster.node import Node
from torsion.model.cluster.pro_attributes import NODE_RULES, NODE_SYNONYMS, TWINS
from torsion.model.cluster.settings import GROUP_LISTS, NODE_ATTRIBUTES, USER_LISTS
from torsion.model.errors import Code, Refused, did_you_mean
from torsion.model.job import windows_paths
from torsion.model.resources import resource_names
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.resource_names import LEAST_MEMORY
from torsion.model.sharing import limit_lists
from torsion.model.units import parse_size
from torsion.protocol.client.requests import Assignment, QmgrObject

Values = dict[str, str]
_READ_ONLY = ("server_state", "total_jobs", "state_count", "resources_assigned", "pbs_version")
_REPORTED = ("status", "jobs", "gpu_status", "power_state", "ntype")
_NODE_STATES = (
    "free",
    "offline",
    "down",
    "job-exclusive",
    "job-sharing",
    "busy",
    "reserve",
    "state-unknown",
    *("job-busy", "resv-exclusive", "stale", "provisioning", "wait-provisioning", "maintenance"),
    *("sleep", "unresolvable", "offline_by_mom", "initializing"),
)
_RULES = tuple(attribute.name for attribute in NODE_RULES)
_JOB_TYPES = (
    "interactive", "batch", "rerunable", "nonrerunable", "fault_tolerant", "fault_intolerant",
    "job_array",
)  # fmt: skip
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_MAX_SLOTS = 65536
_LONGEST_VALUE = 1 << 20
_USER_ENTRY = (
    rf"[+-]|[+-]?{USER_NAME}(@{HOST_PATTERN})?|-\S*\*\S*",
    "[+|-]USER[@HOST], with commas between them; only a denial may have * in USER, and a lone + "
    "admits everybody else",
)
_HOST_ENTRY = rf"[+-]|[+-]?{HOST_PATTERN}", "[+|-]HOST, which may hold * or a range such as [1-12]"
_ITEM_FORMS = {
    **dict.fromkeys(("acl_users", "acl_roots", "managers", "operators"), _USER_ENTRY),
    **dict.fromkeys(("acl_hosts", "admin_hosts", "submit_hosts"), _HOST_ENTRY),
    "acl_groups": (rf"[+-]|[+-]?{GROUP_NAME}|-\S*\*\S*", "[+|-]GROUP, with commas between them"),
    "users": (rf"\*|{USER_NAME}", "a user's name, or * for everybody, with commas between them"),
    "groups": (GROUP_NAME, "a group's name, with commas between them"),
    "acl_user_hosts": (rf"{USER_NAME}@{HOST_PATTERN}", "USER@HOST"),
    "acl_group_hosts": (rf"{GROUP_NAME}@{HOST_PATTERN}", "GROUP@HOST"),
    "barred_users": (rf"{USER_NAME}(@{HOST_PATTERN})?", "a user's name"),
    "node_submit_exceptions": (rf"(?!-){HOST_PATTERN}", "a node's name"),
    "features_required": (r"(?!\d+$)\w[\w.-]*(:\w[\w.-]*)*", "a property of nodes"),
    "properties": (r"\w[\w.-]*", "letters, digits, -, _ and ."),
    "host_aliases": (r"[\w.-]+:[\w.-]+", "HOST:ALIAS"),
    "operator_mail": (MAIL_RECIPIENT, "user or user@host"),
    "disallowed_types": ("|".join(_JOB_TYPES), f"one of {', '.join(_JOB_TYPES)}"),
    "path_map": (
        windows_paths.ENTRY,
        r"\\HOST\SHARE=/DIRECTORY or Z:=/DIRECTORY, with no blank in the directory",
    ),
    "state": ("|".join(_NODE_STATES), "free or offline"),
}


@cache
def _by_lower_case(target: QmgrObject) -> dict[str, Attribute]:
    return {name.lower(): attribute for name, attribute in ATTRIBUTES[target].items()}


def resolve(target: QmgrObject, typed: str) -> tuple[Attribute, str]:
    """Returns the attribute, and the key under which its value is stored."""
    if target is QmgrObject.NODE:
        typed = NODE_SYNONYMS.get(typed.lower(), typed)
    name, dot, entry = typed.partition(".")
    attribute = _by_lower_case(target).get(name.lower())
    if attribute is None and name.lower() in _READ_ONLY:
        raise Refused(Code.READ_ONLY, f"{name} is reported by the server")
    if attribute is None:
        hint = did_you_mean(name, ATTRIBUTES[target])
        raise Refused(Code.UNDEFINED_ATTRIBUTE, f"a {target} has no attribute '{name[:64]}'{hint}")
    if dot and attribute.kind not in WITH_PARTS:
        raise Refused(
            Code.UNDEFINED_ATTRIBUTE, f"{attribute.name} has no parts such as .{entry[:64]}"
        )
    if attribute.kind is AttributeKind.NUMBERS:
        entry = share_key(entry)
    form = SHARE_HOLDER if attribute.kind is AttributeKind.NUMBERS else r"\w[\w.-]{0,63}"
    if dot and not re.fullmatch(form, entry):
        raise Refused(Code.UNKNOWN_RESOURCE, f"'{entry[:64]}' in {attribute.name} is not a name")
    if attribute.kind in BY_RESOURCE and entry.lower() in resource_names.KNOWN:
        entry = entry.lower()
    return attribute, attribute.name + dot + entry


def stored_key(values: Values, key: str) -> str:
    """The spelling of the key in `values`, since a resource's name has no letter case."""
    if key in values or not key.startswith(("resources_", "default_chunk.")):
        return key
    return next((each for each in values if each.lower() == key.lower()), key)


def assign(values: Values, attribute: Attribute, key: str, assignment: Assignment) -> None:
    operator, value = assignment.operator, assignment.value
    if operator not in ("", "=", "+=", "-="):
        raise Refused(Code.INVALID_REQUEST, f"'{operator[:8]}' is not =, += or -=")
    key = stored_key(values, key)
    if not operator:
        for each in [each for each in values if key in (each, each.partition(".")[0])]:
            del values[each]
        return
    try:
        if len(value) > _LONGEST_VALUE:
            raise ValueError(f"a value may have at most {_LONGEST_VALUE} characters")
        result = _combined(attribute, key, values.get(key, ""), operator, value)
        attribute.require_supported(result)
    except ValueError as error:
        raise resource_names.bad_value(key, value, error) from None
    if result and attribute.name not in _REPORTED:
        values[key] = result
        values.pop(TWINS.get(key, ""), None)
    else:
        values.pop(key, None)


def _combined(attribute: Attribute, key: str, old: str, operator: str, typed: str) -> str:
    entry = key.partition(".")[2]
    if not attribute.accepted:  # no value would do, so say that before checking the form
        attribute.require_supported(typed)
    if attribute.kind in WITH_PARTS and not entry:
        raise ValueError(f"say which, as in {key}.NAME")
    if attribute.kind in LIMIT_LISTS:
        return limit_lists.combined(old, operator, typed, entry)
    if attribute.name == "acl_hosts":  # Sites also join hosts as they do in a request for nodes.
        typed = re.sub(r"(?<=\w)\+(?=\w)", ",", typed)
    if attribute.kind is AttributeKind.RESOURCES:
        value = resource_value(attribute, entry, typed)
    else:
        value = attribute.normalize(typed)
    if attribute.kind is AttributeKind.LIST:
        return _combined_list(attribute, old, operator, value)
    if attribute.name in ("np", "gpus") and int(value) > _MAX_SLOTS:
        raise ValueError(f"the most is {_MAX_SLOTS}")
    if operator == "=" or (operator == "+=" and not old):
        return value
    if attribute.kind is AttributeKind.TEXT and not attribute.choices and operator == "+=":
        return f"{old}, {value}"
    if not (_NUMBER.fullmatch(old) and _NUMBER.fullmatch(value)):
        if attribute.kind is AttributeKind.RESOURCES and entry not in resource_names.RESERVED:
            return _combined_strings(old, operator, value)
        raise ValueError(f"{operator} works on lists and on numbers that are set; use =")
    total = Decimal(old) + Decimal(value) * (1 if operator == "+=" else -1)
    return _combined(attribute, key, "", "=", f"{total.normalize():f}")


def _combined_strings(old: str, operator: str, value: str) -> str:
    """Adds to a string_array, or takes from it. The site's definition refuses any other type."""
    items, given = split_list(old), split_list(value)
    if operator == "-=" and not set(given) <= set(items):
        raise ValueError(f"it is {old or 'not set'}, which does not list that; use =")
    kept = [item for item in items if item not in given]
    return ",".join(kept + given if operator == "+=" else kept)


def resource_value(attribute: Attribute, resource: str, typed: str) -> str:
    """Returns the value in normal form. A default that would get every job refused is refused."""
    if attribute.name in ("max_user_res", "max_group_res"):
        return limit_lists.normal_amount(resource, typed)
    if attribute.name == "resources_available" and resource not in resource_names.RESERVED:
        return _stocked(typed)
    value = resource_names.normalize(resource, typed)
    if attribute.name == "default_chunk":
        _require_chunk_default(resource, value)
    if attribute.name in ("resources_max", "resources_min"):
        _require_quantity(resource, value)
    is_default = attribute.name == "resources_default"
    places = resource in (*resource_names.EXTENSIONS, "gres", "feature", "naccesspolicy")
    if resource in ("nodes", "select", "place") or (
        is_default and places and resource != "mppdepth"
    ):
        parse_request({resource: value}, strict=True)
    is_memory = resource in ("mem", "pmem", "vmem", "pvmem")
    if (
        is_default
        and is_memory
        and 0 < (resource_names.amount(resource, value) or 0) < LEAST_MEMORY
    ):
        raise ValueError("no job can start in so little memory; give a unit, as in 4gb")
    return value


def _stocked(typed: str) -> str:
    """What there is of a site's resource. Its definition says more, once the request is whole."""
    if not split_list(typed) or not typed.isprintable():
        raise ValueError("give a value with no control characters, or use unset")
    return ",".join(split_list(typed))


def _require_chunk_default(resource: str, value: str) -> None:
    if resource == "nchunk" and value != "1":
        raise ValueError("a chunk with no count is one chunk; set resources_default.select")
    if re.search("[:+#]", value):
        raise ValueError("a value in a chunk cannot hold :, + or #")
    parse_request({"select": f"1:{resource}={value}"}, strict=True)


def _require_quantity(resource: str, value: str) -> None:
    """A limit that cannot be compared with a request would be stored and never apply."""
    if resource == "gres" and not re.search("[A-Za-z]", value):
        raise ValueError("write NAME:COUNT, such as gpu:1")
    if resource in ("nodes", "select", "gres", "software"):
        parse_request({resource: value}, strict=True)
    elif resource in ("dmem", "mppmem") or resource not in resource_names.KNOWN:
        parse_size(value)  # A count is a valid size too.
    elif resource_names.amount(resource, value) is None:
        raise ValueError(
            "only an amount can be limited; to choose nodes, set resources_default.neednodes"
        )


def item_fault(attribute: str, item: str) -> str:
    """Returns what is wrong with an item of a list, or an empty string."""
    pattern, form = _ITEM_FORMS.get(attribute, (r"\S+", "a word without blanks"))
    return "" if re.fullmatch(pattern, item) else f"each item must be {form}"


def _combined_list(attribute: Attribute, old: str, operator: str, value: str) -> str:
    items = split_list(value)
    for item in items:
        # An invalid item that an earlier release stored can still be removed.
        stored = operator == "-=" and f",{item}," in f",{old},"
        if not stored and (fault := item_fault(attribute.name, item)):
            raise ValueError(fault)
    if attribute.name == "state" and not {"free", "offline"} & set(items):
        return old
    if operator == "=" or not old:
        return "" if operator == "-=" else value
    if operator == "-=":
        key = name_key if attribute.name in (*USER_LISTS, *GROUP_LISTS, "users", "groups") else str
        gone = set(map(key, items))
        return ",".join(item for item in old.split(",") if key(item) not in gone)
    # The text is searched, since splitting it again for each of thousands of lines is quadratic.
    return ",".join([old, *(item for item in items if f",{item}," not in f",{old},")])


def is_node_extra(entry: str) -> bool:
    """Whether it is one of a node's settings that a nodes file has no way to give."""
    return entry in _RULES or entry.startswith("resources_available.")


def node_values(node: Node) -> Values:
    values = {
        "state": "offline" * node.offline,
        "np": str(node.np),
        "properties": ",".join(node.properties),
        "note": node.note,
        "gpus": str(node.gpus or ""),
        **{f"resources_available.{name}": value for name, value in node.resources.items()},
    }
    return {key: value for key, value in values.items() if value} | node.rules | node.kept


def with_node_values(node: Node, values: Values) -> Node:
    return replace(
        node,
        offline="offline" in split_list(values.get("state", "")),
        np=int(values.get("np", 1)),
        properties=tuple(split_list(values.get("properties", ""))),
        note=values.get("note", ""),
        gpus=int(values.get("gpus", 0)),
        resources={key.partition(".")[2]: value for key, value in values.items() if "." in key},
        rules={key: value for key, value in values.items() if key in _RULES},
        kept={
            key: value
            for key, value in values.items()
            if "." not in key and not NODE_ATTRIBUTES[key].effective
        },
    )


def differences(old: Values, new: Values) -> Iterator[tuple[str, str]]:
    """Yields each key that differs, with a description of the change."""
    for key in old | new:
        if key not in new:
            yield key, f"{key} unset (was {old[key]})"
        elif old.get(key) != new[key]:
            yield key, f"{key} = {new[key]}" + (f" (was {old[key]})" if key in old else "")
