"""Decides where the output of the task manager's tasks goes.

It goes to the manager's own stdout and stderr, which are the job's. Where the part has no output,
as on a sister or in an interactive job, the manager borrows the streams of the program that asks.
So it does for Torque's `pbsdsh -o`, whose tasks would otherwise dial back over the network.
"""

import os
from contextlib import suppress
from pathlib import Path

from torsion.commands.steps.driver import StepDriver
from torsion.model.errors import Failure

_STREAMS = (1, 2)


class TaskOutput:
    def __init__(self, driver: StepDriver) -> None:
        self._driver = driver
        self._own = [os.dup(stream) for stream in _STREAMS]
        null = os.stat(os.devnull)
        self._has_own = not all(os.path.samestat(os.fstat(each), null) for each in _STREAMS)
        self._lender: Path | None = None

    @property
    def may_be_returned(self) -> bool:
        """A reader of the borrowed streams waits for their end for as long as they are kept."""
        return self._lender is not None and not self._driver.steps

    def prepare(self, inode: int, to_caller: bool) -> None:
        """`inode` is that of the caller's socket. Raises Failure."""
        if self._has_own and not to_caller and not self._lender:
            return
        caller = _holder_of(inode) if to_caller or not self._has_own else None
        if caller == self._lender:
            return
        if self._driver.steps and (to_caller or self._has_own):
            raise Failure("pbsdsh -o cannot run while another program on this node has tasks")
        if not self._driver.steps:
            self.give_back()
            if caller:
                self._borrow(caller)

    def give_back(self) -> None:
        self._driver.close()  # An agent keeps the streams that it was started with.
        for stream, own in zip(_STREAMS, self._own, strict=True):
            os.dup2(own, stream)
        self._lender = None

    def _borrow(self, caller: Path) -> None:
        flags = os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK
        self._lender = caller
        for stream in _STREAMS:
            try:
                file = os.open(caller / str(stream), flags)
            except OSError as error:
                raise Failure(f"cannot write to the caller's output: {error.strerror}") from None
            os.set_blocking(file, True)
            os.dup2(file, stream)
            os.close(file)


def _holder_of(inode: int) -> Path | None:
    """Returns the directory of descriptors of a process that has this socket."""
    for directory in Path("/proc").glob("[0-9]*/fd"):
        with suppress(OSError):
            for link in directory.iterdir():
                with suppress(FileNotFoundError):
                    if os.readlink(link) == f"socket:[{inode}]":
                        return directory
    return None
