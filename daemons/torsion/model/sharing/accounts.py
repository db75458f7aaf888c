"""A site's accounts and service levels, and who may use each."""

from functools import cached_property
from typing import ClassVar

from torsion.model.cluster.account_names import name_key
from torsion.model.cluster.attributes import Attribute
from torsion.model.cluster.settings import AttributeValues
from torsion.model.job.spec import Identity
from torsion.model.sharing.attributes import ACCOUNT_ATTRIBUTES, LEVEL_ATTRIBUTES

Member = tuple[str, str]  # `users` or `groups`, and an entry of that list


def entries_for(owner: Identity) -> list[Member]:
    """The entries, any one of which would make this user a member."""
    groups = (("groups", name_key(group)) for group in (owner.group, *owner.groups))
    return [("users", "*"), ("users", name_key(owner.user)), *groups]


class _Membership(AttributeValues, frozen=True):
    @cached_property
    def members(self) -> frozenset[Member]:
        lists = "users", "groups"
        return frozenset((each, name_key(name)) for each in lists for name in self.items(each))

    def names(self, owner: Identity) -> bool:
        return not self.members.isdisjoint(entries_for(owner))


class SiteAccount(_Membership, frozen=True):
    ATTRIBUTES: ClassVar[dict[str, Attribute]] = ACCOUNT_ATTRIBUTES


class ServiceLevel(_Membership, frozen=True):
    ATTRIBUTES: ClassVar[dict[str, Attribute]] = LEVEL_ATTRIBUTES

    def admits(self, owner: Identity, account: str) -> bool:
        """A level that names nobody is open to everybody."""
        restricted = self.members or self.text("accounts")
        return not restricted or self.names(owner) or account in self.items("accounts")
