"""Decides which spellings mean the same host, and whom an access list admits, without DNS."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from math import inf

from torsion.model.cluster.account_names import may_mean, same_name

_NUMBER_RANGE = re.compile(r"\[([0-9]{1,9})-([0-9]{1,9})\]")


def short_name(host: str) -> str:
    return host.partition(".")[0]


def natural_order(host: str) -> str:
    """A sort key that puts node2 before node10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(12), host)


class HostNames:
    """Built from the server's `host_aliases`, whose entries are `HOST:ALIAS`."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        self._aliases: dict[str, list[str]] = {}
        for entry in entries:
            host, _, alias = entry.lower().partition(":")
            self._aliases.setdefault(host, []).append(alias)

    @property
    def aliased(self) -> Iterable[str]:
        return self._aliases.keys()

    def aliases(self, host: str) -> tuple[str, ...]:
        return tuple(self._aliases.get(host.lower(), ()))

    def means(self, typed: str, host: str) -> bool:
        """Whether `typed`, which may hold `*` or `[1-12]`, names the inventory's `host`."""
        typed = typed.lower()
        for name in (host.lower(), *self.aliases(host)):
            if _fits(name, typed) or _fits(short_name(name), typed):
                return True
        # The inventory may know a host by its short name alone.
        return short_name(typed) == host.lower()

    def names_user(self, typed: str, user: str, host: str) -> bool:
        """Whether `USER[@HOST]` names `user` at `host`. The user's own name may hold an `@`."""
        name, _, where = typed.rpartition("@")
        if same_name(name, user):
            return not where or self.means(where, host)
        return same_name(typed, user)

    def admits_host(self, acl: Sequence[str], host: str) -> bool:
        def closeness(typed: str, denies: bool) -> float | None:
            matches = self.may_be(typed, host) if denies else self.means(typed, host)
            return _narrowness(typed) if matches else None

        return _admits(acl, closeness)

    def admits_user(self, acl: Sequence[str], user: str, host: str) -> bool:
        def closeness(typed: str, denies: bool) -> float | None:
            name, at, where = typed.rpartition("@")
            if denies:
                name = name or "*" * len(at)
                if name and may_mean(name, user) and self.may_be(where or "*", host):
                    return -1 if "*" in name else _narrowness(where or "*")
                return _narrowness("*") - ("*" in typed) if may_mean(typed, user) else None
            if same_name(name, user):
                return _narrowness(where or "*") if self.means(where or "*", host) else None
            # `carol@login1` is carol at login1, even if a directory has an account of that name.
            at_host = name and where.lower() in (host.lower(), *self.aliases(host))
            return _narrowness("*") if same_name(typed, user) and not at_host else None

        return _admits(acl, closeness)

    def bars(self, names: Iterable[str], user: str, host: str) -> bool:
        """Whether `barred_users` names the user.

        Unlike a denial in an access list, a bare name does not match a directory service's account
        of that name. The playbooks bar a local account that left the inventory, often because its
        user has moved to the directory service.
        """
        return any(
            not self.admits_user([f"-{name}", "+"], user, host)
            if "@" in name or "\\" in name
            else name.lower() == user.lower()
            for name in names
        )

    def may_be(self, typed: str, host: str) -> bool:
        """A denial also holds for a host whose domain is not known, and so cannot be ruled out."""
        if typed.count("[") != typed.count("]"):  # a denial that cannot be read holds for all
            return True
        domain_known = any("." in name for name in (host, *self.aliases(host)))
        return self.means(typed if domain_known else short_name(typed), host)


def admits_group(acl: Sequence[str], groups: Sequence[str], others: Sequence[str] = ()) -> bool:
    """One of `groups` must be admitted, and none of them or of the user's `others` denied."""
    denied = [name for denies, name in map(signed, acl) if denies and name and name != "*"]
    if any(may_mean(name, group) for name in denied for group in (*groups, *others)):
        return False

    def closeness(typed: str, denies: bool) -> float | None:
        matches = typed == "*" if denies else any(same_name(typed, each) for each in groups)
        return 0 if matches else None

    return _admits(acl, closeness)


def signed(entry: str) -> tuple[bool, str]:
    """Whether an entry of an access list denies, and whom it names."""
    name = entry.lstrip("+- ")
    return "-" in entry.removesuffix(name), name


def _admits(acl: Sequence[str], closeness: Callable[[str, bool], float | None]) -> bool:
    """The first match decides, and a lone + or - says what happens without one.

    Torque sorts its lists, so a denial that is appended after a wider entry holds there. It holds
    here too. `closeness` is None for an entry that does not match, and higher for a narrower one.
    """
    fallback, admitted = False, None
    for denies, name in map(signed, acl):
        if not name:
            fallback = not denies
        elif (close := closeness(name, denies)) is None:
            continue
        elif denies and (admitted is None or close > admitted):
            return False
        elif not denies:
            admitted = close if admitted is None else max(admitted, close)
    return fallback or admitted is not None


def _narrowness(pattern: str) -> float:
    """A host's own name is narrower than any pattern, and a longer pattern than a shorter."""
    return len(pattern.replace("*", "")) if re.search(r"[*?\[]", pattern) else inf


def _fits(name: str, pattern: str) -> bool:
    """As in Torque, `[8-12]` stands for a number in that range, not for one character."""
    if "[" not in pattern or not (span := _NUMBER_RANGE.search(pattern)):
        return fnmatchcase(name, pattern)
    before, after = pattern[: span.start()], pattern[span.end() :]
    return any(
        fnmatchcase(name[:start], before)
        and int(span[1]) <= int(name[start : digits.end()]) <= int(span[2])
        and _fits(name[digits.end() :], after)
        for digits in re.finditer("[0-9]+", name)
        for start in range(*digits.span())
    )
