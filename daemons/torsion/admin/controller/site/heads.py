"""Choosing which of three heads a playbook acts through, and refusing when it must not act."""

from collections.abc import Collection, Mapping
from enum import StrEnum

import msgspec

from torsion.admin.controller.site.description import Site
from torsion.admin.controller.site.ledger import Ledger
from torsion.model.errors import Failure, listed


class Purpose(StrEnum):
    OPERATE = "operate"
    RENEW = "renew"  # the code or the secret, in which no head may differ from another
    INSTALL = "install"
    RESTORE = "restore"
    UNINSTALL = "uninstall"


class Head(msgspec.Struct, frozen=True):
    """What the module head_info reports about a head."""

    server_name: str = ""
    installed: bool = False  # as a head
    has_authd: bool = False  # its trqauthd runs
    has_store: bool = False
    has_role: bool = False  # its Redis has been started as one of three
    has_accounting: bool = False
    has_gap: bool = False  # its accounting files lack some records
    leads: bool = False  # its Redis is the primary, and a replica follows it
    ledger: str = ""
    redis: str = ""  # the major and minor version, if it has one
    system: str = ""
    utc_offset: int = 0


class Choice(msgspec.Struct, frozen=True):
    heads: list[str]  # those that take part; the playbook acts through the first
    replicating: tuple[str, ...] = ()  # those that already run as one of three
    ledger: str = ""  # the newest
    accounting_source: str = ""  # one whose accounting files are the most complete
    behind: tuple[str, ...] = ()  # those that are to get them from it

    @property
    def active(self) -> str:
        return self.heads[0]

    def as_fact(self) -> dict[str, object]:
        """Returns the value of the fact torsion_heads."""
        return {
            "active": self.active,
            "available": self.heads,
            "replicating": list(self.replicating),
            "accounting_source": self.accounting_source,
            "behind": list(self.behind),
        }


def choose(
    site: Site, found: Mapping[str, Head], within_limit: Collection[str], purpose: Purpose
) -> Choice:
    """`found` has the heads that answer, and `within_limit` the hosts that --limit allows."""
    every = [head.name for head in site.servers]
    chosen = [name for name in every if name in within_limit]
    if purpose in (Purpose.RENEW, Purpose.RESTORE) and 0 < len(chosen) < len(every):
        raise Failure(f"the heads change together, so keep {listed(every)} in --limit")
    installing = chosen if purpose in (Purpose.INSTALL, Purpose.RESTORE) else []
    if installing:
        _check_stores(every, found, installing, purpose)
        _check_alike(site, found, purpose)

    def fitness(name: str) -> tuple[bool, ...]:
        head = found[name]
        return head.has_authd and head.installed, head.leads, head.has_store, head.has_accounting

    usable = [
        name
        for name in sorted(found, key=fitness, reverse=True)
        if found[name].installed or name in installing or purpose is Purpose.UNINSTALL
    ]
    _check_enough(every, found, usable, purpose)
    ledgers = [head.ledger for head in found.values() if head.ledger]
    accounting = {name: _accounting_rank(found[name]) for name in usable}
    best = max(usable, key=accounting.__getitem__)
    return Choice(
        usable,
        tuple(name for name in usable if found[name].has_role),
        max(ledgers, key=lambda text: Ledger.parse(text.encode()).serial, default=""),
        best,
        tuple(
            name for name in usable if name in installing and accounting[name] < accounting[best]
        ),
    )


def _accounting_rank(head: Head) -> tuple[bool, bool]:
    return head.has_accounting, head.has_accounting and not head.has_gap


def _check_enough(
    every: list[str], found: Mapping[str, Head], usable: list[str], purpose: Purpose
) -> None:
    needed = {Purpose.UNINSTALL: 1, Purpose.RENEW: 3, Purpose.RESTORE: 3}.get(purpose, 2)
    if len(usable) < needed:
        silent = [name for name in every if name not in found]
        bare = [name for name in found if name not in usable]
        causes = [f"bring back or replace {listed(silent)}"] * bool(silent)
        causes += [f"run site.yml to install {listed(bare)}"] * bool(bare)
        share = {1: "one of the three", 2: "two of the three", 3: "all three"}[needed]
        raise Failure(f"this takes {share} heads; {', and '.join(causes)}")


def _check_stores(
    every: list[str], found: Mapping[str, Head], installing: list[str], purpose: Purpose
) -> None:
    """Refuses heads that would never agree on a store, and would wait for good."""
    stores = [name for name, head in found.items() if head.has_store]
    lone = [name for name in stores if not found[name].has_role]
    missing = [name for name in every if name not in found or name not in installing]
    if (not missing and len(stores) <= 1) or purpose is Purpose.RESTORE:
        return
    if lone and len(stores) > 1:
        others = listed(name for name in stores if name != lone[0])
        raise Failure(
            f"{lone[0]} has a store that is no copy of that on {others}. On each head whose jobs"
            " are not wanted, stop torsion-redis and torsion-sentinel, and empty"
            " /var/lib/torsion-redis"
        )
    if lone or not stores:
        why = f"{lone[0]} becomes one of three" if lone else "no head that answers has the store"
        raise Failure(
            f"{why}, so all three must answer and be within --limit; missing: {listed(missing)}"
        )


def _check_alike(site: Site, found: Mapping[str, Head], purpose: Purpose) -> None:
    for name, head in found.items():
        keeps_store = head.has_store and purpose is not Purpose.RESTORE
        if keeps_store and head.server_name not in ("", site.server_name):
            raise Failure(
                f"{name} serves as {head.server_name}, and this inventory would make that"
                f" {site.server_name}; set `pbs_server_name: {head.server_name}`"
            )
    # A head that has no Redis yet will get the version of its distribution.
    known = {head.system: f"Redis {head.redis}" for head in found.values() if head.redis}
    versions = {
        name: f"Redis {head.redis}" if head.redis else known.get(head.system, head.system)
        for name, head in found.items()
    }
    if len(set(versions.values())) > 1:
        have = listed(f"{name} has {version}" for name, version in versions.items())
        raise Failure(
            f"{have}. An older Redis cannot follow a newer one, so give all heads the same release"
            " of their distribution"
        )
    if len({head.utc_offset for head in found.values()}) > 1:
        have = listed(f"{name} at UTC{h.utc_offset / 3600:+g}" for name, h in found.items())
        raise Failure(
            f"the heads' time zones differ ({have}), and so would their accounting files; give"
            " them one with `timedatectl set-timezone`"
        )
