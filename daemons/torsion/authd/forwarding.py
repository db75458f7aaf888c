"""Passes one caller's requests on to the server."""

from dataclasses import dataclass

from torsion.authd.connection import Connection
from torsion.bus.channels.client import RequestChannel, Unreachable
from torsion.commands import relay
from torsion.commands.framework.call import NoAnswer
from torsion.commands.framework.session import NOT_TEXT
from torsion.commands.torque.cluster.paging import give_way_to_changes
from torsion.model.errors import Failure
from torsion.model.job.spec import Identity
from torsion.protocol.client.replies import Refusal, Result
from torsion.protocol.client.requests import Body, Query


@dataclass
class Forwarder:
    client: RequestChannel
    connection: Connection
    caller: Identity
    patience: float
    # An earlier request may have changed something, perhaps through a trqauthd that has died.
    acted_before: bool
    report_delays: bool

    async def ask(self, request_id: str, body: Body, token: str = "") -> Result:
        acting = not isinstance(body, Query)
        if acting:
            give_way_to_changes()
            await self.connection.flush(relay.frame(relay.ACTING))
        patience = relay.retry_limit(self.patience, self.acted_before)
        doubt = relay.RETRY_SECONDS_ONCE_SENT if acting else patience
        try:
            result = await self.client.ask(
                request_id, self.caller, body, patience, self._report_delay, token, doubt
            )
        except Unreachable as error:
            maybe_done = self.acted_before or (acting and error.maybe_done)
            raise NoAnswer(f"{error}; {relay.outcome(maybe_done)}") from None
        except UnicodeEncodeError:
            raise Failure(NOT_TEXT) from None
        self.acted_before |= acting and not isinstance(result, Refusal)
        return result

    async def _report_delay(self, cause: str) -> None:
        if self.report_delays:
            self.report_delays = False
            note = f"{cause}; retrying for {self.patience:g} s"
            await self.connection.send(relay.frame(relay.NOTE, note.encode()))
