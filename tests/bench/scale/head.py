"""The real daemons of a head, on a local cluster whose nodes have no pbs_mom."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil

from tests.support.cluster import running_cluster
from torsion.admin.controller.local.processes import HEAD_DAEMONS, MOM_PREFIX, REDIS, WEB, Processes
from torsion.admin.local_directory import SERVER_HOST, LocalDirectory
from torsion.runtime.settings import load_settings

MEASURED = ("pbs_server", "pbs_sched", REDIS)
_SLOW_SYNC = """
#include <sys/syscall.h>
#include <unistd.h>
int fdatasync(int file) { usleep(%d); return syscall(SYS_fdatasync, file); }
"""


@contextmanager
def running_head():
    with running_cluster(nodes=1) as cluster:
        head = Head(cluster)
        head.processes.stop([f"{MOM_PREFIX}node1", WEB])
        yield head


class Head:
    def __init__(self, cluster):
        self.cluster = cluster
        self.folder = LocalDirectory(cluster.dir)
        self.processes = Processes(self.folder)
        self.settings = load_settings(self.folder.config(SERVER_HOST))

    def process(self, name):
        return psutil.Process(self.processes.running()[name])

    def cpu_seconds(self):
        """With the children that rewrite Redis's log."""
        return {name: sum(self.process(name).cpu_times()[:4]) for name in MEASURED}

    async def cpu_during(self, work):
        """Returns each daemon's CPU seconds, with this process's as `fleet`, and the seconds."""
        before, began = self.cpu_seconds() | {"fleet": time.process_time()}, time.monotonic()
        await work
        after = self.cpu_seconds() | {"fleet": time.process_time()}
        return {name: after[name] - before[name] for name in after}, time.monotonic() - began

    def resident_bytes(self):
        return {name: self.process(name).memory_info().rss for name in MEASURED}

    def kill(self, *names):
        for name in names:
            self.process(name).send_signal(signal.SIGKILL)
        self.processes.stop(names)

    def start(self, name, prefix=()):
        if name == REDIS:
            argv = [shutil.which("redis-server"), self.folder.redis / "redis.conf"]
        else:
            config = self.folder.config(SERVER_HOST)
            argv = [sys.executable, "-m", f"torsion.{HEAD_DAEMONS[name]}", "--config", config]
        self.processes.start(name, [*prefix, *map(os.fspath, argv)])

    def slow_the_disk(self, milliseconds):
        """Restarts Redis with a library that delays each sync of its log."""
        library, source = self.cluster.work / "slow_sync.so", _SLOW_SYNC % (milliseconds * 1000)
        compiler = ["gcc", "-shared", "-fPIC", "-x", "c", "-o", library, "-"]
        subprocess.run(compiler, input=source, text=True, check=True)
        self.processes.stop([REDIS])
        self.start(REDIS, ["env", f"LD_PRELOAD={library}"])
