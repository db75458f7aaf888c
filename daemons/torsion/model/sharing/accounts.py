"""A site's accounts and service levels, and who may use each."""

from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar

from torsion.model.cluster.account_names import name_key
from torsion.model.cluster.attributes import Attribute
from torsion.model.cluster.settings import AttributeValues
from torsion.model.job.spec import Identity
from torsion.model.sharing.attributes import ACCOUNT_ATTRIBUTES, LEVEL_ATTRIBUTES


class _Membership(AttributeValues, frozen=True):
    def names(self, owner: Identity) -> bool:
        """Whether `users` has this user, or `groups` has one of the user's groups."""
        if not self._users.isdisjoint(("*", name_key(owner.user))):
            return True
        groups = map(name_key, (owner.group, *owner.groups))
        return bool(self._groups) and not self._groups.isdisjoint(groups)

    @cached_property
    def _users(self) -> frozenset[str]:
        return _keys(self.items("users"))

    @cached_property
    def _groups(self) -> frozenset[str]:
        return _keys(self.items("groups"))


class Account(_Membership, frozen=True):
    ATTRIBUTES: ClassVar[dict[str, Attribute]] = ACCOUNT_ATTRIBUTES


class ServiceLevel(_Membership, frozen=True):
    ATTRIBUTES: ClassVar[dict[str, Attribute]] = LEVEL_ATTRIBUTES

    def admits(self, owner: Identity, account: str) -> bool:
        """A level that names nobody is open to everybody."""
        restricted = self.text("users") or self.text("groups") or self.text("accounts")
        return not restricted or self.names(owner) or account in self.items("accounts")


def _keys(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(name_key, names))
