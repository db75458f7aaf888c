"""What the servers of both interfaces tell the step's driver."""

from collections.abc import Callable

from torsion.protocol.step_agent import Abort, Fence, FromAgent, WorldJoined


class WorldEvents:
    def __init__(self, step: int, send: Callable[[FromAgent], None]) -> None:
        self.left: set[int] = set()  # These ranks have called MPI_Finalize.
        self._step = step
        self._send = send
        self._any_joined = False

    def on_joined(self) -> None:
        if not self._any_joined:
            self._any_joined = True
            self._send(WorldJoined(self._step))

    def on_fence(self, interface: str, data: bytes) -> None:
        self._send(Fence(self._step, interface, data))

    def on_abort(self, status: int) -> None:
        self._send(Abort(self._step, status & 0xFF))
