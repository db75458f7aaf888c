"""The ranks of a step on one node. Either interface is offered, since any program may be MPI's."""

import socket
import sys
from collections.abc import Callable

from msgspec.structs import replace

from torsion.commands.steps.mpi.events import WorldEvents
from torsion.commands.steps.mpi.pmi import PmiServer
from torsion.commands.steps.mpi.pmix import PmixServer
from torsion.commands.steps.poller import StepPoller
from torsion.protocol.attach import Attach
from torsion.protocol.step_agent import Fence, FromAgent, StartProcesses


class LocalWorld:
    def __init__(
        self,
        poller: StepPoller,
        asked: StartProcesses,
        node: str,
        send: Callable[[FromAgent], None],
    ) -> None:
        assert asked.world
        self._events = WorldEvents(asked.step, send)
        self._pmi = PmiServer(poller, asked.world, node, self._events)
        self._pmix: PmixServer | None = None
        try:
            if asked.world.offers_pmix:
                self._pmix = PmixServer(poller, asked.world, node, self._events)
        except FileNotFoundError:  # Without the library, no packaged Open MPI is here.
            pass
        except OSError as error:  # Most programs do not need it, and Open MPI refuses to start.
            print(f"torsion: {node}: there is no PMIx: {error.strerror}", file=sys.stderr)

    def admit(self, rank: int, attach: Attach) -> tuple[Attach, socket.socket]:
        """Returns the request with the rank's variables, and its end of its PMI connection."""
        variables = self._pmi.variables(rank) | (self._pmix.variables(rank) if self._pmix else {})
        attach = replace(attach, imposed=attach.imposed | variables, descriptor_variable=b"PMI_FD")
        return attach, self._pmi.connect(rank)

    def has_left(self, rank: int) -> bool:
        if self._pmix:
            self._pmix.take_events()
        return rank in self._events.left

    def on_fence_passed(self, fence: Fence) -> None:
        server = self._pmi if fence.interface == PmiServer.NAME else self._pmix
        if server:
            server.pass_fence(fence.data)

    def close(self) -> None:
        self._pmi.close()
        if self._pmix:
            self._pmix.close()
