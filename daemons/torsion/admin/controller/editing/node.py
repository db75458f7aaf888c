"""`torsion node add` and `torsion node remove`."""

import re

from ansible.errors import AnsibleError

from torsion.admin.controller.editing import draft, hosts
from torsion.admin.controller.editing.draft import InventoryEdit
from torsion.admin.controller.editing.places import hosts_in
from torsion.admin.controller.inventory.hosts import HOST_NAME, HOST_NAME_ADVICE
from torsion.admin.controller.inventory.variables import NODES
from torsion.admin.head.drift.configuration import NODE_SETTINGS, configuration_of
from torsion.commands.framework.definition import Arguments
from torsion.formats.node_ranges import expand_nodes
from torsion.formats.torque.nodes_file import MAX_NODES
from torsion.model.errors import Failure, did_you_mean, listed
from torsion.protocol.client.requests import Assignment, QmgrCommand, QmgrObject


def add(arguments: Arguments) -> int:
    patterns, names = _patterns_and_names(arguments)
    with draft.opened(arguments.values("-i")) as edit:
        _add(edit, patterns, names, arguments)
        edit.finish("-n" in arguments, _after_addition(edit, names))
    return 0


def remove(arguments: Arguments) -> int:
    _, typed = _patterns_and_names(arguments)
    with draft.opened(arguments.values("-i")) as edit:
        names = list(dict.fromkeys(_node_meant(edit, name) for name in typed))
        for name in names:
            hosts.remove_node(edit, name)
        edit.finish("-n" in arguments, _after_removal(edit, names))
    return 0


def _patterns_and_names(arguments: Arguments) -> tuple[list[str], list[str]]:
    # The nodes file's way to write a range is as good as Ansible's.
    words = []
    for word in arguments.operands:  # Ansible has no way to write node[1-4,7].
        words += expand_nodes([word]) if re.search(r"\[[-0-9]*,", word) else [word]
    patterns = [re.sub(r"\[([0-9]+)-([0-9]+)\]", r"[\1:\2]", each) for each in words]
    return patterns, list(dict.fromkeys(name for each in patterns for name in _expanded(each)))


def _after_addition(edit: InventoryEdit, names: list[str]) -> str:
    """add_node leaves installed hosts alone, and a lone machine's own address must change."""
    known = edit.inventory.site.hosts
    if len(known) == 1 or any(host.name in names for host in known):
        return "Next: ansible-playbook site.yml"
    return "Next: ansible-playbook torsion.cluster.add_node"


def _after_removal(edit: InventoryEdit, names: list[str]) -> str:
    """remove_node shuts a host out altogether, so it is not for a head or a client."""
    staying = [name for name in names if hosts.is_more_than_a_node(edit, name)]
    steps = []
    if leaving := ",".join(name for name in names if name not in staying):
        playbook = f"torsion.cluster.remove_node -e torsion_nodes={leaving}"
        steps.append(f"Next, unless it has run already: ansible-playbook {playbook}")
    if staying:
        steps.append(
            f"Next, for {listed(staying)} (still in the cluster): ansible-playbook site.yml"
        )
    return "\n".join(steps)


def _add(edit: InventoryEdit, patterns: list[str], names: list[str], arguments: Arguments) -> None:
    address, aliases = arguments.value("--address"), arguments.values("--alias")
    if len(names) > 1 and (address or aliases):
        raise Failure("--address and --alias are for one host; add each by itself", 2)
    for name in names:
        if (QmgrObject.NODE, name) in edit.before:
            raise Failure(f"{name} is a node already; to change it, edit the inventory")
    given = {
        name: value for name in NODE_SETTINGS if (value := arguments.value(f"--{name}")) is not None
    }
    assignments = tuple(Assignment(name, "=", value) for name, value in given.items())
    node = QmgrCommand("create", QmgrObject.NODE, ("",), assignments, "the command line")
    normal = {"gpus": "0", "properties": ""} | configuration_of([node])[QmgrObject.NODE, ""]
    values = {name: normal[name] for name in given}
    more = {"ansible_host": address, "pbs_aliases": aliases}
    for pattern in patterns:
        hosts.add_nodes(
            edit,
            pattern,
            values,
            {k: v for k, v in more.items() if v},
            arguments.value("--group") or NODES,
        )


def _node_meant(edit: InventoryEdit, typed: str) -> str:
    nodes = edit.inventory.site.nodes
    for node in nodes:
        if typed.lower() in (node.name.lower(), *node.aliases):
            return node.name
    names = [node.name for node in nodes]
    advice = did_you_mean(typed, names) or f"; it has {listed(names)}"
    raise Failure(f"the inventory has no node {typed}{advice}")


def _expanded(pattern: str) -> tuple[str, ...]:
    size = 1
    for first, last in re.findall(r"\[([0-9]*):([0-9]+)", pattern):
        size *= int(last) - int(first or 0) + 1
    if size > MAX_NODES:
        raise Failure(f"{pattern} is more than the {MAX_NODES} nodes that a cluster may have", 2)
    try:
        names = hosts_in(pattern)
    except (AnsibleError, ValueError):
        names = ()
    if not names:
        raise Failure(f"{pattern} has a bad range; write it rising, as [01:12]", 2)
    if bad := [name for name in names if not re.fullmatch(HOST_NAME, name, re.ASCII)]:
        raise Failure(f"{bad[0]!a}: {HOST_NAME_ADVICE}; give an address with --address", 2)
    return names
