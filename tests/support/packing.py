"""Has a queue packed although it is short. As a program, this runs pbs_server so."""

import asyncio
import runpy
import signal
import subprocess
import sys
from contextlib import contextmanager
from unittest.mock import Mock, patch

import pytest
from msgspec.structs import replace

from tests.support.cluster import until
from tests.support.paths import CHECKOUT
from tests.support.server import job
from tests.support.store import redis_call
from torsion.server.core import packing
from torsion.server.packer import Packer

EAGER = {
    "LONG_QUEUE": -1,
    "SETTLED_SECONDS": 0,
    "FEWEST_JOBS": 1,
    "FEWEST_ALIKE": 1,
    "RECEIPTS_PER_PACK": 3,
}


def sample(n, resources="walltime=60", **options):
    """A job whose name, arguments, variables, script and output are its own."""
    name = f"sample-{n}"
    paths = {"output_path": f"/study/{name}.out", "error_path": f"/study/{name}.err"}
    request = job(resources, name=name, submit_args=f"-N {name} -v N={n} run", **paths, **options)
    variables = {b"PBS_O_PATH": b"/usr/local/bin:/usr/bin:/bin", b"N": b"%d" % n}
    return replace(request, script=b"./analyse %d\n" % n, environment=variables, arguments=str(n))


class _AroundPacker:
    """Stands in for the PackStore and the committer of a tests.support.server.Server."""

    def __init__(self, server):
        self._server = server

    async def allow_packs(self):
        return ""

    async def contents(self, jobs):
        return list(map(self._server.history_store.contents, jobs))

    async def flush(self):
        self._server._commit()

    submit = flush


def new_packer(server):
    around = _AroundPacker(server)
    return Packer(server.state, around, around, Mock(error=pytest.fail))


def run_packer(server, packer=None):
    """Runs the real packer until it has nothing more to do."""

    async def steps():
        await packer.step()
        while packer.due_at <= server.state.seconds_since_load:
            await packer.step()

    packer = packer or new_packer(server)
    asyncio.run(steps())


def pack_all(server, packer=None):
    with patch.multiple(packing, **EAGER):
        run_packer(server, packer)


@contextmanager
def eager_server(cluster):
    """Puts such a pbs_server in place of a local cluster's own."""
    cluster.kill("pbs_server", signal.SIGTERM)
    with subprocess.Popen(
        [sys.executable, "-m", __name__], env=cluster.env, cwd=CHECKOUT
    ) as server:
        try:
            yield server
        finally:
            server.terminate()


def pack(cluster):
    """Leaves the cluster with a packed store, and no pbs_server."""
    with eager_server(cluster):
        until(lambda: redis_call(cluster, "HLEN", "table:packs"))


def unpack(cluster, config):
    program = sys.executable, "-m", "torsion.admin.chores.unpack"
    return cluster.run(*program, "--config", config).stdout


if __name__ == "__main__":
    vars(packing).update(EAGER)
    runpy.run_module("torsion.server", run_name="__main__")
