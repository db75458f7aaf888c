"""Creates and releases advance and maintenance reservations, which the scheduler honours."""

import re
from itertools import count
from math import inf, isfinite

from msgspec.structs import replace

from torsion.model.cluster.account_names import split_host
from torsion.model.cluster.reservation import Reservation
from torsion.model.errors import Code, Refused, listed
from torsion.protocol.client.replies import Done
from torsion.protocol.client.requests import QmgrObject, Reserve, Unreserve
from torsion.server.core.access import Requestor, Role, find_node, find_queue, is_known_host
from torsion.server.core.run import recall
from torsion.server.core.state import ServerState


def reserve(state: ServerState, requestor: Requestor, request: Reserve) -> Done:
    requestor.require(Role.OPERATOR, "making a reservation")
    wanted = request.reservation
    stem = (*wanted.users, *wanted.groups, *wanted.accounts, *wanted.queues, "SYSTEM")[0]
    stem = re.sub(r"[^\w.-]", "_", stem)[:56]
    name = wanted.name or next(
        f"{stem}.{n}" for n in count() if f"{stem}.{n}" not in state.reservations
    )
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        raise Refused(Code.BAD_VALUE, f"'{name[:80]}' may have only letters, digits, -, _ and .")
    if name in state.reservations or name in state.settings.named(QmgrObject.RESERVATION):
        raise Refused(
            Code.INVALID_REQUEST, f"reservation {name} exists; release it, or use another name"
        )
    end = inf if wanted.end is None else wanted.end
    if not isfinite(wanted.start) or not end > max(wanted.start, state.now):
        raise Refused(Code.BAD_VALUE, "a reservation must end after it starts, and in the future")
    if not wanted.nodes:
        raise Refused(Code.UNKNOWN_NODE, "a reservation needs at least one node")
    if min(wanted.slots, wanted.gpus, wanted.memory) < 0:
        raise Refused(Code.BAD_VALUE, "a reservation cannot take less than nothing of a node")
    if wanted.recurrence or wanted.standing:
        detail = "a reservation that recurs is a setting; make it with qmgr's `create reservation`"
        raise Refused(Code.BAD_VALUE, detail)
    require_no_hosts(state, wanted)
    for queue in wanted.queues:
        find_queue(state, queue)
    nodes = tuple(dict.fromkeys(find_node(state, typed).name for typed in wanted.nodes))
    state.put(replace(wanted, name=name, nodes=nodes))
    recall.after_reconfiguration(state)
    state.log("Svr", "PBS_Server", f"reservation {name} of {listed(nodes)} made by {requestor}")
    return Done((name,))


def require_no_hosts(state: ServerState, reservation: Reservation) -> None:
    for typed in (*reservation.users, *reservation.groups):
        account, host = split_host(typed)
        if "@" in account or is_known_host(state, host):
            detail = f"'{typed[:80]}' names a host, but a reservation admits jobs from every host"
            raise Refused(Code.BAD_VALUE, f"{detail}; leave the host out")


def unreserve(state: ServerState, requestor: Requestor, request: Unreserve) -> Done:
    requestor.require(Role.OPERATOR, "releasing a reservation")
    name = request.name
    if name not in state.reservations:
        detail = f"there is no reservation '{name[:80]}'; there are: {listed(state.reservations)}"
        raise Refused(Code.INVALID_REQUEST, detail)
    if state.reservations[name].standing:
        detail = f"reservation {name} is a setting; run `qmgr -c 'delete reservation {name}'`"
        raise Refused(Code.INVALID_REQUEST, f"{detail}, and remove it from the inventory")
    state.drop(state.reservations[name])
    state.log("Svr", "PBS_Server", f"reservation {name} released by {requestor}")
    return Done()
