"""Session, through which an ordinary program sends requests to the server, by way of trqauthd."""

import os
from collections.abc import Callable
from typing import Self

import msgspec

from torsion.commands import relay
from torsion.commands.framework.call import Expected, NoAnswer, expect
from torsion.model.errors import Failure
from torsion.model.record import Record
from torsion.protocol.client.replies import Result
from torsion.protocol.client.requests import Body

NOT_TEXT = "a name or path in the request is not valid UTF-8; rename it"
_RESULT: msgspec.msgpack.Decoder[Result] = msgspec.msgpack.Decoder(Result)


class Ask(Record, frozen=True):
    id: str
    body: Body
    patience: float
    acted: bool = False  # an earlier attempt may have reached the server
    token: str = ""


class Session:
    """A blocking client for one thread. It connects when first asked, and reconnects as needed.

    `on_delay` is called with the cause once a request has been retried for a second.
    """

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        patience: float | None = None,
        on_delay: Callable[[str], object] = lambda error: None,
    ) -> None:
        self._socket = os.fspath(socket or os.environ.get("TORSION_SOCKET") or relay.DEFAULT_SOCKET)
        usual = relay.patience_in(os.environb.get(b"PBS_CLIENTRETRY", b""))
        self._patience = usual if patience is None else patience
        self._on_delay = on_delay
        self._authd: relay.AuthdSocket | None = None
        self._acted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._authd:
            self._authd.close()
            self._authd = None

    def ask(self, body: Body, expected: type[Expected], token: str = "") -> Expected:
        """Raises Refused for a refusal, and Failure once retrying has lasted too long.

        With a token, the request is its holder's. Without one it is this process's user's.
        """
        request_id, self._acted = os.urandom(12).hex(), False
        retrying, noted = relay.Retrying(self._patience), False
        while True:
            try:
                result = self._exchange(Ask(request_id, body, self._patience, self._acted, token))
            except relay.AuthdUnavailable as error:
                if not retrying.pause(error, self._acted):
                    raise NoAnswer(f"{error}; {relay.outcome(self._acted)}") from None
                if retrying.overdue and not noted:
                    self._on_delay(f"{error}; retrying for {self._patience:g} s")
                    noted = True
            else:
                return expect(result, expected)

    def _exchange(self, ask: Ask) -> Result:
        try:
            request = msgspec.msgpack.encode(ask)
        except UnicodeEncodeError:
            raise Failure(NOT_TEXT) from None
        self._authd = self._authd or relay.AuthdSocket(self._socket, self._patience)
        try:
            self._authd.send(relay.ASK, request)
            while True:
                verb, data = self._authd.receive()
                if verb == relay.RESULT:
                    return _RESULT.decode(data)
                if verb in (relay.FAILURE, relay.NO_ANSWER):
                    raise (Failure if verb == relay.FAILURE else NoAnswer)(data.decode())
                if verb == relay.NOTE:
                    self._on_delay(data.decode())
                self._acted |= verb == relay.ACTING
        except BaseException:
            self.close()  # Otherwise a late answer would be taken for the next request's.
            raise
