"""Gives a job the limits that pam_limits would give its owner's login.

A PAM session for each job would cost more than a short job does. It would also reset the limits
that the site did not name, such as the unlimited locked memory that fast networks need.
"""

import grp
import re
import resource
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.records.run_record import Account
from torsion.protocol.supervisor import LimitRule

_USER, _GROUP, _EVERYONE = range(3)  # A rule for a user wins over one for a group, and so on.
_UNLIMITED = resource.RLIM_INFINITY
_RLIMIT_LOCKS = 10  # The resource module lacks it.
# These would also bind a process that starts one job after another.
_BINDS_A_WORKER = (resource.RLIMIT_CPU, resource.RLIMIT_AS, resource.RLIMIT_DATA)


def with_limits(account: Account, rules: Sequence[LimitRule]) -> Account:
    """Adds the limits that differ from this process's own. It may look groups up."""
    ranks = {domain: _rank(domain, account) for domain in {rule.domain for rule in rules}}
    own = [(rule, rank) for rule in rules if (rank := ranks[rule.domain]) is not None]
    if not own or not all(rule.name for rule, _ in own):
        return account
    limits: dict[int, list[int]] = {}
    set_by: dict[tuple[int, int], int] = {}
    for rule, rank in own:
        kind, value = getattr(resource, f"RLIMIT_{rule.name}", _RLIMIT_LOCKS), rule.value
        if kind == resource.RLIMIT_NOFILE:
            value = _least(value, kernel.read_number("/proc/sys/fs/nr_open") or _UNLIMITED)
        for side in (0,) * rule.soft + (1,) * rule.hard:
            if set_by.get((kind, side), rank) < rank:
                break  # As in PAM, a rule for both that loses the soft limit sets neither.
            set_by[kind, side] = rank
            limits.setdefault(kind, list(resource.getrlimit(kind)))[side] = value
    wanted = ((kind, _least(soft, hard), hard) for kind, (soft, hard) in sorted(limits.items()))
    return replace(account, limits=tuple(x for x in wanted if x[1:] != resource.getrlimit(x[0])))


def binds_a_worker(account: Account) -> bool:
    return any(kind in _BINDS_A_WORKER and soft != _UNLIMITED for kind, soft, _ in account.limits)


def apply(account: Account) -> None:
    """A child calls this while it is still root. A pbs_mom without root can raise no hard limit."""
    for kind, soft, hard in account.limits:
        most = resource.getrlimit(kind)[1]
        if kind == resource.RLIMIT_NPROC:  # The node's own limit may be all that protects it.
            soft, hard = _least(soft, most), _least(hard, most)
        try:
            resource.setrlimit(kind, (soft, hard))
        except ValueError:
            resource.setrlimit(kind, (_least(soft, most), _least(hard, most)))


def _least(one: int, other: int) -> int:
    return min((each for each in (one, other) if each != _UNLIMITED), default=_UNLIMITED)


def _rank(domain: str, account: Account) -> int | None:
    """Returns None if the rule is not for this account. As on Debian, root must be named."""
    if domain == account.user:
        return _USER
    if ids := re.fullmatch("(@?)([0-9]*):([0-9]*)", domain):
        of_group, first, last = ids.groups()
        if not first:
            is_in = bool(last) and int(last) in (account.groups if of_group else (account.uid,))
        else:
            number = account.gid if of_group else account.uid
            is_in = int(first) <= number <= int(last or number)
        return (_GROUP if of_group else _USER) if is_in else None
    if account.uid and domain.startswith("@"):
        with suppress(KeyError, ValueError):
            return _GROUP if grp.getgrnam(domain[1:]).gr_gid in account.groups else None
    return _EVERYONE if account.uid and domain == "*" else None
