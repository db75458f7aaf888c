"""Finds the machines of the old site, each of which may go by several names."""

import ipaddress
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from torsion.admin.controller.importing.old_site import OldSite
from torsion.admin.controller.inventory.hosts import HOST_NAME
from torsion.admin.head.drift.configuration import SERVER, read_site_file
from torsion.formats.torque.config_text import excerpt, lines_of, plain_word
from torsion.model.cluster.account_names import split_host
from torsion.model.cluster.attributes import split_list
from torsion.model.cluster.hostnames import short_name
from torsion.model.errors import Failure
from torsion.protocol.client.requests import QmgrObject

_HOST_LISTS = ("server_name", "acl_hosts", "submit_hosts")
_USER_LISTS = ("managers", "operators", "acl_users", "acl_roots", "acl_user_hosts")
HostsFile = list[tuple[str, list[str]]]  # each address with its names


@dataclass
class Machine:
    name: str
    where: str
    aliases: list[str] = field(default_factory=list)
    login: str = ""  # ansible_host
    address: str = ""  # pbs_address

    @property
    def names(self) -> list[str]:
        return [self.name.lower(), *self.aliases]

    def add_name(self, name: str) -> None:
        if name.lower() not in (*self.names, short_name(self.name).lower()):
            self.aliases.append(name.lower())


@dataclass(frozen=True)
class Machines:
    head: Machine
    nodes: list[Machine]  # the head may be one of them
    clients: list[Machine]

    @property
    def all(self) -> list[Machine]:
        return [self.head, *(node for node in self.nodes if node is not self.head), *self.clients]


def find_machines(old: OldSite, server: str, hosts: HostsFile) -> Machines:
    """Names that agree up to the first dot, or share a line of `hosts`, are one machine's."""
    nodes = [
        Machine(name, old.line((QmgrObject.NODE, name))) for name in old.every(QmgrObject.NODE)
    ]
    for node in nodes:  # OpenPBS gives a node's full name as its Mom.
        mom = old.configuration[QmgrObject.NODE, node.name].get("Mom", "")
        if _is_a_name(mom):
            node.add_name(mom)
    lines: dict[str, list[int]] = {}
    for number, (_, names) in enumerate(hosts):
        for short in dict.fromkeys(map(_short, names)):
            lines.setdefault(short, []).append(number)

    def spellings(name: str) -> list[str]:
        return [name, *(each for n in lines.get(_short(name), ()) for each in hosts[n][1])]

    of_head = set(map(_short, spellings(server)))
    # As a node it keeps the name that pbsnodes showed.
    head = next((n for n in nodes if _short(n.name) in of_head), Machine(server, "--server"))
    head.add_name(server)
    machines = Machines(head, nodes, [])
    by_short = {_short(each): m for m in machines.all for each in spellings(m.name)}
    for name in filter(_is_a_name, split_list(old.server.get("submit_hosts", ""))):
        if _short(name) not in by_short:
            by_short[_short(name)] = client = Machine(name, old.line(SERVER, "submit_hosts"))
            machines.clients.append(client)
    for name in filter(_is_a_name, _mentioned(old)):
        if machine := by_short.get(_short(name)):
            machine.add_name(name)
    for machine in machines.all:
        for name in spellings(machine.name):
            machine.add_name(name)
    _choose_addresses(machines, server, hosts)
    for machine in machines.all:
        machine.login = old.logins.get(machine.name, machine.login)
    return machines


def _choose_addresses(machines: Machines, server: str, hosts: HostsFile) -> None:
    addresses = {name.lower(): address for address, names in reversed(hosts) for name in names}
    head = machines.head

    def known(machine: Machine) -> list[str]:
        return [addresses[n] for n in (*machine.names, _short(machine.name)) if n in addresses]

    for machine in machines.all:
        machine.login = next(iter(known(machine)), "")
    head.login = addresses.get(server.lower()) or (server if server != head.name else "")
    # Ansible reaches the head as --server says, and the nodes by the network that is theirs.
    if not (node := next((each for each in machines.nodes if each is not head), None)):
        return
    if node.login and known(head):
        inner = min(known(head), key=lambda each: _number(each) ^ _number(node.login))
    else:
        domain = node.name.lower().partition(".")[2] or "local"  # which is Rocks's
        inner = next((name for name in head.names if name.partition(".")[2] == domain), "")
    head.address = inner if inner != (head.login or head.name).lower() else ""


def read_hosts_file(path: Path) -> HostsFile:
    entries = []
    for number, line in enumerate(lines_of(read_site_file(path), str(path)), 1):
        try:
            if not (words := plain_word(line.partition("#")[0]).split()):
                continue
            address = ipaddress.ip_address(words[0].partition("%")[0])
            if bad := [word for word in words[1:] if not re.fullmatch(HOST_NAME, word, re.ASCII)]:
                raise ValueError(f"{excerpt(bad[0])} is not a host's name")
        except ValueError as error:
            raise Failure(f"{path}:{number}: {error}; write ADDRESS NAME...") from None
        if not (address.is_loopback or address.is_multicast or address.is_reserved):
            entries.append((str(address), list(filter(_is_a_name, words[1:]))))
    return entries


def _mentioned(old: OldSite) -> Iterator[str]:
    for values in old.configuration.values():
        for attribute in _HOST_LISTS:
            yield from (item.lstrip("+-") for item in split_list(values.get(attribute, "")))
        for attribute in _USER_LISTS:
            yield from (split_host(item)[1] for item in split_list(values.get(attribute, "")))


def _is_a_name(text: str) -> bool:
    return bool(re.fullmatch(HOST_NAME, text, re.ASCII)) and _short(text) != "localhost"


def _number(address: str) -> int:
    return int(ipaddress.ip_address(address))


def _short(name: str) -> str:
    return short_name(name).lower()
