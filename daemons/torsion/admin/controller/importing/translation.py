"""Translates the old site into an inventory's data, with a note on whatever differs here."""

from collections import Counter
from collections.abc import Iterator

from torsion.admin.controller.editing.values import node_variables
from torsion.admin.controller.importing.machines import Machine, Machines
from torsion.admin.controller.importing.old_site import OldSite
from torsion.admin.controller.inventory.variables import CLIENTS, NODES, SERVERS
from torsion.admin.head.drift.configuration import SERVER, Key, Values, named, node_configuration
from torsion.formats.torque.qmgr_language import ATTRIBUTES
from torsion.model.cluster.account_names import host_of, split_host
from torsion.model.cluster.attributes import AttributeKind, split_list
from torsion.model.cluster.hostnames import HostNames, short_name
from torsion.model.cluster.object_kinds import OBJECT_KINDS
from torsion.model.errors import listed
from torsion.model.resources import resource_names
from torsion.protocol.client.requests import QmgrObject

_NODES_SHOWN = 3  # for each attribute that has no effect
_PEOPLE = ("managers", "operators")
# Attributes of Torque's server whose work a variable does here.
AS_VARIABLES = {"log_keep_days": "pbs_log_keep_days", "sendmail_path": "pbs_sendmail"}


def has_no_effect(target: QmgrObject, entry: str) -> bool:
    name, _, part = entry.partition(".")
    attribute = ATTRIBUTES[target][name]
    return not attribute.effective or (
        attribute.kind is AttributeKind.RESOURCES and part in resource_names.HINTS and part != "qos"
    )


class Translation:
    def __init__(self, old: OldSite, machines: Machines, server: str) -> None:
        self._old, self._machines = old, machines
        self._names = HostNames(f"{m.name}:{alias}" for m in machines.all for alias in m.aliases)
        self.notes = list(old.notes)
        self.server_name = old.server.get("server_name", server)
        # In qmgr a switch is off until it is set, and in an inventory it is on.
        self.settings = {"scheduling": "False"} | old.server
        self.variables = {k: v for k, v in self.settings.items() if k in AS_VARIABLES}
        self.queues = {
            name: values | {each: values.get(each, "False") for each in ("enabled", "started")}
            for name, values in old.every(QmgrObject.QUEUE).items()
        }
        self.nodes = {
            name: _node_settings(name, v) for name, v in old.every(QmgrObject.NODE).items()
        }
        self.objects = {kind: old.every(QmgrObject(kind)) for kind in OBJECT_KINDS}
        for role in _PEOPLE:
            self._translate_role(role)
        for entry in self.variables:
            self._note(SERVER, entry, f"what counts here is {AS_VARIABLES[entry]}, now the same")
        self.notes += [*self._on_machines(), *self._on_access(), *self._on_what_is_missing()]

    def groups(self) -> dict[str, dict[str, dict[str, object]]]:
        """Returns each group's hosts, with their variables."""
        head = self._machines.head
        nodes = {}
        for node in self._machines.nodes:
            slots = node_variables(self.nodes[node.name])
            nodes[node.name] = slots if node is head else _identity(node) | slots
        clients = {client.name: _identity(client) for client in self._machines.clients}
        groups = {SERVERS: {head.name: _identity(head)}, NODES: nodes, CLIENTS: clients}
        return {group: hosts for group, hosts in groups.items() if hosts}

    def without_effect(self) -> Iterator[str]:
        of_nodes = Counter[str]()
        for key, values in self._old.configuration.items():
            for entry, value in values.items():
                if not has_no_effect(key[0], entry) or entry in (
                    "server_name",
                    "Mom",
                    *AS_VARIABLES,
                ):
                    continue
                of_nodes[entry] += key[0] is QmgrObject.NODE
                if key[0] is not QmgrObject.NODE or of_nodes[entry] <= _NODES_SHOWN:
                    yield f"{self._old.line(key, entry)}: {named(key, entry)} = {value}"
        for entry, count in of_nodes.items():
            if count > _NODES_SHOWN:
                yield f"{entry} of {count - _NODES_SHOWN} more nodes"

    def _translate_role(self, role: str) -> None:
        """An inventory refuses a manager on a host that it does not have."""
        head, kept = self._machines.head.name, []
        for person in split_list(self.settings.pop(role, "")):
            host = self._host_of(person)
            user = person.removesuffix(f"@{host}")
            if short_name(host) == "localhost":
                self._note(SERVER, role, f"{person} is now {user}@{head}")
                kept.append(f"{user}@{head}")
            elif not host and "@" in person:
                suffix = split_host(person)[1]
                advice = "if it is a host, list it in pbs_clients or pbs_aliases, and drop the @*"
                text = f"{person} is left out as a user at {suffix}, as no host has that name"
                self._note(SERVER, role, f"{text}, and kept as a directory's account; {advice}")
                kept.append(f"{person}@*")
            elif not host or self._is_ours(host):
                kept.append(f"{user}@{host or '*'}")
            else:
                advice = "list that host in pbs_clients or pbs_aliases, and add it again"
                self._note(
                    SERVER, role, f"{person} is left out, as no host has that name; {advice}"
                )
        elsewhere = [x for x in kept if not self._names.means(split_host(x)[1], head)]
        if elsewhere and "admin_hosts" not in self.settings:
            fault = "these rights count only on the head and on the hosts in admin_hosts"
            self._note(SERVER, role, f"{listed(elsewhere)}: {fault}")
        if kept:
            self.settings[role] = ",".join(dict.fromkeys(kept))

    def _host_of(self, entry: str) -> str:
        return host_of(entry, lambda host: short_name(host) == "localhost" or self._is_ours(host))

    def _note(self, key: Key, attribute: str, text: str) -> None:
        self.notes.append(f"{named(key, attribute)}: {text}")

    def _is_ours(self, host: str) -> bool:
        return any(self._names.means(host, machine.name) for machine in self._machines.all)

    def _on_machines(self) -> Iterator[str]:
        head, clients = self._machines.head, self._machines.clients
        if head.aliases:
            yield f"{listed(head.aliases)} and {head.name} are taken for one machine, the head"
        private = any(node.name.endswith(".local") for node in self._machines.nodes)
        if private and not any(name.endswith(".local") for name in head.names):
            yield f"the nodes have private names; set pbs_address for {head.name} to match"
        if clients:
            names = listed(client.name for client in clients)
            yield f"submit_hosts: {names} went into {CLIENTS}, so site.yml installs there too"
        nodes = self._old.every(QmgrObject.NODE)
        if out := [name for name, each in nodes.items() if "offline" in each.get("state", "")]:
            yield f"these nodes were offline; after site.yml, run: pbsnodes -o {' '.join(out)}"
        if noted := [name for name, each in nodes.items() if "note" in each]:
            yield f"the notes on {listed(noted)} are left out; set them again with pbsnodes -N"

    def _on_access(self) -> Iterator[str]:
        for key, values in self._old.configuration.items():
            for attribute in ("acl_hosts", "acl_users"):
                if unknown := list(self._unknown_entries(values, attribute)):
                    fault = f"{listed(unknown)} matches no host of the inventory"
                    advice = "if it should, set pbs_domain or pbs_aliases, or add to pbs_clients"
                    yield f"{named(key, attribute)}: {fault}; {advice}"

    def _unknown_entries(self, values: Values, attribute: str) -> Iterator[str]:
        in_force = values.get(f"{attribute.removesuffix('s')}_enable") == "True"
        for item in split_list(values.get(attribute, "")) if in_force else ():
            host = item.lstrip("+-") if attribute == "acl_hosts" else self._host_of(item)
            if host and short_name(host) != "localhost" and not self._is_ours(host):
                yield item

    def _on_what_is_missing(self) -> Iterator[str]:
        if "default_queue" not in self.settings:
            yield f"there was no default_queue; now it is {next(iter(self.queues))}"
        if "next_job_number" not in self.settings:
            yield "there is no next_job_number; set it, or job numbers start again"
        if "node_fail_requeue" in self.settings and "dialect" not in self.settings:
            yield "for OpenPBS's flags and states in qstat and pbsnodes, set dialect: pbspro"
        if self.settings["scheduling"] != "True":
            yield "scheduling was off, and no job starts until you set it to true"
        for name, values in self.queues.items():
            if "queue_type" not in values:
                yield f"queue {name} had no queue_type, and now has the one that fits"


def _node_settings(name: str, values: Values) -> Values:
    """Leaves out what OpenPBS prints for every node, and what holds here without a setting."""
    implied = {
        "resources_available.host": (name, short_name(name)),
        "resources_available.vnode": (name,),
        "resources_available.arch": ("linux",),
        "sharing": ("default_shared",),
    }
    return {k: v for k, v in node_configuration(values).items() if v not in implied.get(k, ())}


def _identity(machine: Machine) -> dict[str, object]:
    every = {
        "ansible_host": machine.login,
        "pbs_address": machine.address,
        "pbs_aliases": machine.aliases,
    }
    return {name: value for name, value in every.items() if value}
