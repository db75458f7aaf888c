"""Fences the scripts that run as a job's owner but outside its cgroups, such as its prologue."""

import os
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.containment import device_fence
from torsion.mom.supervisor.containment.cgroups import make_cgroup, pids_in, remove_cgroup
from torsion.mom.supervisor.loop import EventLoop
from torsion.protocol.supervisor import Device

_KILL_SECONDS = 1.0


class HookFence:
    def __init__(self, part_cgroups: Mapping[str, str]) -> None:
        self._cgroups = {
            name: f"{directory}.hook"
            for name, directory in part_cgroups.items()
            if name in (device_fence.DEVICES, device_fence.UNIFIED)
        }

    def enter(self, denied: Sequence[Device]) -> None:
        """Moves the caller, a new child that is still root, into the fence."""
        for directory in self._cgroups.values():
            make_cgroup(directory)
            if denied:
                device_fence.deny(self._cgroups, denied)
            kernel.write(f"{directory}/cgroup.procs", 0)

    def remove(self, loop: EventLoop) -> None:
        """Kills what the scripts left behind, since that could go on using the job's GPUs."""
        deadline = time.monotonic() + _KILL_SECONDS
        for directory in filter(os.path.exists, self._cgroups.values()):
            while (left := pids_in(directory)) and time.monotonic() < deadline:
                for pid in left:
                    with suppress(OSError):
                        os.kill(pid, signal.SIGKILL)
                loop.run_once(0.02)
            remove_cgroup(directory)
