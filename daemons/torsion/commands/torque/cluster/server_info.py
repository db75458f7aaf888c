"""Asks the server for its name, dialect and queues, and checks them against what was typed."""

from torsion.commands.framework.call import Call
from torsion.commands.torque.cluster.paging import Asker
from torsion.model.cluster.hostnames import HostNames, short_name
from torsion.model.cluster.settings import Queue
from torsion.model.errors import Code, Failure, Refused, did_you_mean
from torsion.model.text import one_line
from torsion.protocol.client.replies import Description
from torsion.protocol.client.requests import Describe

DIALECT_VARIABLE = b"TORSION_DIALECT"


def chosen_dialect(call: Call) -> str | None:
    """Returns the caller's own choice of dialect, which overrides the server's."""
    dialect = call.environment.get(DIALECT_VARIABLE, b"").decode(errors="replace").strip().lower()
    if dialect not in ("", "torque", "pbspro"):
        raise Failure(f"TORSION_DIALECT is '{one_line(dialect)}'; set it to torque or pbspro", 2)
    return dialect or None


async def speaks_pro(call: Call) -> bool:
    dialect = chosen_dialect(call) or (await describe(call)).settings.text("dialect")
    return dialect == "pbspro"


async def describe(call: Asker) -> Description:
    return await call.ask(Describe(), Description)


async def check_server(call: Asker, typed: str) -> None:
    """Refuses another server's name, so that a command meant for it does nothing here."""
    if _host_in(typed):
        refuse_other_server(await describe(call), typed)


def _host_in(typed: str) -> str:
    """Returns the host's name, or "" for a name that means this server in any cluster."""
    name = typed.partition(":")[0].lower()
    return "" if name in ("default", "localhost") else name


def refuse_other_server(server: Description, typed: str, advice: str = "") -> None:
    if not (name := _host_in(typed)):
        return
    names = HostNames(server.settings.items("host_aliases"))
    if short_name(name) != short_name(server.server.lower()) and not names.means(name, server.host):
        detail = f"this cluster's only server is {server.server}, not {one_line(typed)}"
        raise Refused(Code.BAD_HOST, detail + advice)


def queue_named(server: Description, name: str) -> Queue:
    for queue in server.queues:
        if queue.name == name:
            return queue
    meant = did_you_mean(name, (queue.name for queue in server.queues))
    raise Refused(Code.UNKNOWN_QUEUE, f"cannot locate queue {one_line(name)}{meant}")
