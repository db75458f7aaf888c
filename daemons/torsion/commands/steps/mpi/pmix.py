"""Serves PMIx to a step's ranks, through the system's own libpmix.

The library speaks to the ranks on threads of its own. It calls back only to have the ranks' data
exchanged between nodes, and to say that one has joined, left or aborted.
"""

import ctypes
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint16, c_uint32, c_void_p
from functools import partial

from torsion.commands.steps.mpi.events import WorldEvents
from torsion.commands.steps.poller import StepPoller
from torsion.model.job.spec import Environment
from torsion.protocol.step_agent import MpiWorld

_LIBRARY = "libpmix.so.2"  # Versions 2 to 6 all have this name, and the same layouts.
_STRING, _UINT32 = 3, 14
_SUCCESS, _NOT_SUPPORTED, _DONE_AT_ONCE = 0, -47, -157
_EVERY_RANK = 0xFFFFFFFE
_MODULE_ENTRIES = 64  # more than any version's table of callbacks has


class _Process(ctypes.Structure):
    _fields_ = (("namespace", ctypes.c_char * 256), ("rank", c_uint32))


class _Data(ctypes.Union):
    _fields_ = (("string", c_char_p), ("number", c_uint32), ("largest", c_void_p * 3))


class _Value(ctypes.Structure):
    _fields_ = (("type", c_uint16), ("data", _Data))


class _Info(ctypes.Structure):
    _fields_ = (("key", ctypes.c_char * 512), ("flags", c_uint32), ("value", _Value))


_Release = CFUNCTYPE(None, c_void_p)
_FenceDone = CFUNCTYPE(None, c_int, c_char_p, c_size_t, c_void_p, _Release, c_void_p)
_OnClient = CFUNCTYPE(c_int, POINTER(_Process), c_void_p, c_void_p, c_void_p)
_OnAbort = CFUNCTYPE(c_int, POINTER(_Process), c_void_p, c_int)
_OnFence = CFUNCTYPE(
    c_int, POINTER(_Process), c_size_t, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p, c_void_p
)


class PmixServer:
    NAME = "pmix"

    def __init__(self, poller: StepPoller, world: MpiWorld, node: str, events: WorldEvents) -> None:
        """Raises FileNotFoundError if the node has no libpmix, and OSError if it fails."""
        try:
            self._library = ctypes.CDLL(_LIBRARY, ctypes.RTLD_GLOBAL)
        except OSError:
            raise FileNotFoundError(_LIBRARY) from None
        self._poller = poller
        self._events = events
        self._namespace = world.name.encode()
        self._size = sum(map(len, world.ranks.values()))
        self._queued: deque[Callable[[], object]] = deque()
        self._fences: deque[tuple[int, int]] = deque()  # the callback and argument of each
        self._lent: dict[int, bytes] = {}  # The library reads these until it releases them.
        self._release = _Release(self._lent.pop)
        self._wakeup = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._directory = tempfile.mkdtemp(prefix="pmix.", dir="/tmp")
        self._callbacks = (
            _OnClient(self._on_connected),
            _OnClient(self._on_finalized),
            _OnAbort(self._on_abort),
            _OnFence(self._on_fence),
        )
        addresses = (ctypes.cast(each, c_void_p) for each in self._callbacks)
        self._module = (c_void_p * _MODULE_ENTRIES)(*addresses)
        poller.watch(self._wakeup, self.take_events)
        self._start(world, node)

    def variables(self, rank: int) -> Environment:
        process, entries = _Process(self._namespace, rank), POINTER(c_char_p)()
        user = os.getuid(), os.getgid()
        self._call("register_client", ctypes.byref(process), *user, None, None, None)
        self._call("setup_fork", ctypes.byref(process), ctypes.byref(entries))
        variables: Environment = {}
        while entry := entries[len(variables)]:
            name, _, value = entry.partition(b"=")
            variables[name] = value
        return variables

    def take_events(self) -> None:
        with suppress(BlockingIOError):
            os.eventfd_read(self._wakeup)
        while self._queued:
            self._queued.popleft()()

    def pass_fence(self, data: bytes) -> None:
        callback, argument = self._fences.popleft()
        self._lent[id(data)] = data
        _FenceDone(callback)(_SUCCESS, data, len(data), argument, self._release, id(data))

    def close(self) -> None:
        """The library's threads are left to end with the agent, which has only this one world."""
        self._poller.unwatch(self._wakeup)
        shutil.rmtree(self._directory, ignore_errors=True)

    def _start(self, world: MpiWorld, node: str) -> None:
        os.putenv("PMIX_MCA_gds", "hash")  # The other stores leave shared memory behind.
        server = {"pmix.srvr.tmpdir": self._directory, "pmix.hname": node}
        self._call("init", self._module, *_infos(server))
        ranks = (",".join(map(str, each)) for each in world.ranks.values())
        local = world.ranks[node]
        self._job = _infos(
            {
                "pmix.jobid": world.name,
                "pmix.univ.size": self._size,
                "pmix.job.size": self._size,
                "pmix.max.size": self._size,
                "pmix.job.napps": 1,
                "pmix.appnum": 0,
                "pmix.local.size": len(local),
                "pmix.node.size": len(local),
                "pmix.lpeers": ",".join(map(str, local)),
                "pmix.tmpdir": self._directory,
                "pmix.nsdir": self._directory,
                "pmix.nmap": ",".join(world.ranks),
                "pmix.pmap": ";".join(ranks),
            }
        )
        self._call("register_nspace", self._namespace, len(local), *self._job, None, None)

    def _call(self, name: str, *arguments: object) -> None:
        status = getattr(self._library, f"PMIx_server_{name}")(*arguments)
        if status not in (_SUCCESS, _DONE_AT_ONCE):
            raise OSError(0, f"PMIx_server_{name} of {_LIBRARY} failed with {status}")

    # The library calls the rest on its own thread.

    def _queue(self, event: Callable[[], object]) -> None:
        self._queued.append(event)
        os.eventfd_write(self._wakeup, 1)

    def _on_connected(self, *_: object) -> int:
        self._queue(self._events.on_joined)
        return _DONE_AT_ONCE

    def _on_finalized(self, process: "ctypes._Pointer[_Process]", *_: object) -> int:
        self._queue(partial(self._events.left.add, process[0].rank))
        return _DONE_AT_ONCE

    def _on_abort(self, _process: object, _client: object, status: int) -> int:
        self._queue(partial(self._events.on_abort, status))
        return _SUCCESS  # The rank gets no answer, and waits until the step is killed.

    def _on_fence(
        self,
        processes: "ctypes._Pointer[_Process]",
        count: int,
        _infos: object,
        _info_count: int,
        data: int | None,
        size: int,
        callback: int,
        argument: int,
    ) -> int:
        if processes[0].rank != _EVERY_RANK and count != self._size:
            return _NOT_SUPPORTED  # Only a fence of the whole world is carried between nodes.
        self._fences.append((callback, argument))
        published = ctypes.string_at(data, size) if data else b""
        self._queue(partial(self._events.on_fence, self.NAME, published))
        return _SUCCESS


def _infos(values: Mapping[str, str | int]) -> tuple[object, c_size_t]:
    infos = (_Info * len(values))()
    for info, (key, value) in zip(infos, values.items(), strict=True):
        info.key = key.encode()
        if isinstance(value, str):
            info.value.type, info.value.data.string = _STRING, value.encode()
        else:
            info.value.type, info.value.data.number = _UINT32, value
    return infos, c_size_t(len(values))
