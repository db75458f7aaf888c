"""qterm, which stops pbs_server and leaves the jobs running."""

from torsion.protocol.client.replies import Done
from torsion.protocol.client.requests import Terminate
from torsion.server.core.access import Requestor, Role
from torsion.server.core.state import ServerState


def terminate(state: ServerState, requestor: Requestor, request: Terminate) -> Done:
    requestor.require(Role.OPERATOR, "qterm")
    state.log("Svr", "PBS_Server", f"stopping at request of {requestor}; jobs run on")
    state.terminating = True
    return Done()
