"""The install state, or ledger: the head's record of what each host was given and who has left.

The inventory describes only the present. With the ledger, a host or user that has left stays shut
out, and a playbook knows which hosts it need not visit. It holds nothing secret. Each of three
heads has a copy, and the one with the highest serial counts.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping

import msgspec
from msgspec.structs import replace

from torsion.admin.controller.site.description import Host, Site
from torsion.admin.controller.site.keys import Authority, Trust
from torsion.model.errors import Failure, listed

PATH = "/var/lib/torsion/ledger.json"


class HostRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    address: str
    aliases: tuple[str, ...] = ()
    host_key: str = ""
    # Digests of what it was last given. It has none until its install is complete.
    accounts: str = ""
    peers: str = ""
    settings: str = ""  # the variables that only an install applies; see installed.py


class Ledger(msgspec.Struct, frozen=True, omit_defaults=True):
    hosts: dict[str, HostRecord] = {}
    users: tuple[str, ...] = ()
    removals: dict[str, int] = {}  # how often a host of each name was removed
    former_keys: tuple[str, ...] = ()
    barred_users: tuple[str, ...] = ()
    authorities: tuple[Authority, ...] = ()  # the newest last; several while the secret changes
    former_authorities: tuple[Authority, ...] = ()
    heads: dict[str, str] = {}  # each with its address, if there are three
    serial: int = 0

    @staticmethod
    def parse(text: bytes) -> "Ledger":
        try:
            return msgspec.json.decode(text, type=Ledger)
        except msgspec.DecodeError as error:
            advice = "take ledger.json from a backup, or delete it and run site.yml"
            raise Failure(f"{PATH} on the head is damaged ({error}); {advice}") from None

    def text(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self), indent=1).decode() + "\n"

    def following(self, site: Site) -> "Ledger":
        """Adds the inventory's hosts and users. A host that has left stays until `without`."""
        hosts = dict(self.hosts)
        for host in site.hosts:
            known = hosts.get(host.name, HostRecord(host.address))
            hosts[host.name] = replace(known, address=host.address, aliases=host.aliases)
        ledger = replace(self, hosts=hosts, heads=_three_heads(site))
        if not site.local_accounts:  # The directory service decides who has an account.
            return replace(ledger, users=(), barred_users=())
        users = tuple(user.name for user in site.users)
        logins = {host.login for host in site.hosts}
        barred = {*self.users, *self.barred_users} - {*users, *logins}
        return replace(ledger, users=users, barred_users=tuple(sorted(barred)))

    def check_heads(self, site: Site) -> None:
        """Refuses other heads: one that left would go on voting, and a lone one may be behind."""
        if self.heads and self.heads != _three_heads(site):
            heads = listed(f"{name} at {address}" for name, address in self.heads.items())
            raise Failure(
                f"the cluster's heads are {heads}, and pbs_servers has others. Give a new machine"
                " the name and address of the one it replaces; or else take a backup with the"
                " former inventory, switch off the heads that leave, and restore it with this one"
            )

    def barred_hosts(self) -> list[str]:
        """Of three heads, one may have missed a removal and still take the host's credential."""
        return sorted(self.removals.keys() - self.hosts.keys()) if self.heads else []

    def check_return(self, site: Site, heads: Collection[str]) -> None:
        """A barred name may be used again only once every head has dropped its old credential."""
        back = [host.name for host in site.hosts if host.name in self.barred_hosts()]
        if back and (missing := [name for name in self.heads if name not in heads]):
            raise Failure(
                f"the inventory lists {listed(back)}, which was removed, and {listed(missing)} may"
                " still take its old credential; bring that head back, or take the host out of the"
                " inventory until then"
            )

    def with_keys(self, keys: Mapping[str, str]) -> "Ledger":
        """Records the hosts' SSH keys, and revokes those that they had before."""
        hosts, former = dict(self.hosts), set(self.former_keys)
        for name, line in keys.items():
            former.add(hosts[name].host_key)
            hosts[name] = replace(hosts[name], host_key=" ".join(line.split()[:2]))
        return self._with_hosts(hosts, former)

    def without(self, names: Collection[str]) -> "Ledger":
        hosts = {name: record for name, record in self.hosts.items() if name not in names}
        former = {*self.former_keys, *(self.hosts[name].host_key for name in names)}
        removals = self.removals | {name: self.removals.get(name, 0) + 1 for name in names}
        return replace(self._with_hosts(hosts, former), removals=removals)

    def with_digests(self, names: Collection[str], **digests: str) -> "Ledger":
        marked = {name: replace(self.hosts[name], **digests) for name in names}
        return replace(self, hosts=self.hosts | marked)

    def with_settings(self, settings: Mapping[str, str]) -> "Ledger":
        marked = {name: replace(self.hosts[name], settings=each) for name, each in settings.items()}
        return replace(self, hosts=self.hosts | marked)

    def trusting_also(self, authority: Authority) -> "Ledger":
        others = (each for each in self.authorities if each != authority)
        return replace(self, authorities=(*others, authority))

    def trusting_only(self, authority: Authority) -> "Ledger":
        every = dict.fromkeys((*self.former_authorities, *self.authorities))
        former = tuple(each for each in every if each != authority)
        return replace(self, authorities=(authority,), former_authorities=former)

    def leaving(self, site: Site) -> list[str]:
        listed = {host.name for host in site.hosts}
        return [name for name in self.hosts if name not in listed]

    def whole(self, site: Site) -> Site:
        """Adds the leaving hosts, which keep their names and credentials until their jobs end."""
        records = ((name, self.hosts[name]) for name in self.leaving(site))
        leaving = (Host(name, record.address, record.aliases) for name, record in records)
        return replace(site, hosts=(*site.hosts, *leaving))

    def trust(self) -> Trust:
        removals = {f"host:{name}": count for name, count in self.removals.items()}
        return Trust(removals, self.former_keys, self.barred_users, self.authorities[:-1])

    def digests(self, site: Site) -> dict[str, str]:
        peers = sorted((name, each.address, each.aliases) for name, each in self.hosts.items())
        facts = {
            "accounts": (site.users, site.groups, self.barred_users, site.local_accounts),
            "peers": (peers, self.former_keys),
        }
        return {
            name: hashlib.sha256(msgspec.json.encode(fact)).hexdigest()[:16]
            for name, fact in facts.items()
        }

    def changes_since(self, old: "Ledger") -> Iterator[str]:
        for name in old.hosts:
            if name not in self.hosts:
                yield f"{name} is shut out: its credential and its host key are revoked"
        for user in self.barred_users:
            if user not in old.barred_users:
                yield f"{user} has left pbs_users, and loses access; the account and files stay"

    def _with_hosts(self, hosts: dict[str, HostRecord], former: set[str]) -> "Ledger":
        # Hosts that were cloned from one image may share a key.
        in_use = {"", *(record.host_key for record in hosts.values())}
        return replace(self, hosts=hosts, former_keys=tuple(sorted(former - in_use)))


def _three_heads(site: Site) -> dict[str, str]:
    return {head.name: head.address for head in site.servers if site.replicated}
