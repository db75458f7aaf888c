"""Remembers whose the recent tokens are, so that a daemon can limit each user separately."""

from collections import OrderedDict

from torsion.model.cluster.tokens import digest_of

_HOLDERS_REMEMBERED = 10_000


class TokenHolderCache:
    """The users of recent tokens. It is only for limits, since the server alone gives rights."""

    def __init__(self) -> None:
        self._users: OrderedDict[str, str] = OrderedDict()

    def of(self, secret: str) -> str:
        """Returns the token's user, or an empty text if the token is not known."""
        if user := self._users.get(digest := digest_of(secret), ""):
            self._users.move_to_end(digest)
        return user

    def note(self, secret: str, user: str) -> None:
        self._users[digest_of(secret)] = user
        if len(self._users) > _HOLDERS_REMEMBERED:
            self._users.popitem(last=False)

    def forget(self, secret: str) -> None:
        """A revoked token must be forgotten, or it could still use up its user's allowance."""
        self._users.pop(digest_of(secret), None)
