"""How long pbs_statjob of 10,000 jobs takes, and the daemons' processor time for it."""

import socket
import time

import psutil

from tests.support.libtorque import BatchClient, encoded, request, serving_cluster
from tests.support.server import job
from torsion.commands.framework.session import Session
from torsion.formats.dis.batch_requests import Kind
from torsion.protocol.client.replies import Submitted

JOBS = 10_000
CASES = {"every attribute": {}, "job_state only": {"job_state": ""}}


def seconds_of(process):
    return sum(process.cpu_times()[:2])


def fetch(cluster, wanted):
    """The reply is not decoded, since that is the client's time."""
    with BatchClient(cluster) as client:
        client.socket.sendall(request(Kind.JOB_STATUS, "", wanted))
        client.socket.shutdown(socket.SHUT_WR)
        reply = client.socket.makefile("rb").read()
    assert reply.startswith(encoded(2, 2, 0, 0, 6, JOBS))
    return len(reply)


def main():
    with serving_cluster() as cluster:
        cluster.qmgr("set server scheduling = false")
        with Session(cluster.dir / "run/trqauthd.sock") as session:
            for number in range(JOBS):
                session.ask(job("nodes=1:ppn=2,walltime=1:00:00", name=f"j{number}"), Submitted)
        daemons = [psutil.Process(cluster.pids()[name]) for name in ("trqauthd", "pbs_server")]
        print(f"{JOBS} jobs         reply  elapsed  trqauthd  pbs_server")
        for name, wanted in CASES.items():
            before, began = list(map(seconds_of, daemons)), time.perf_counter()
            size = fetch(cluster, wanted)
            elapsed = time.perf_counter() - began
            door, server = (seconds_of(d) - old for d, old in zip(daemons, before, strict=True))
            print(f"{name:15} {size / 1e6:5.1f} MB {elapsed:6.2f} s {door:7.2f} s {server:9.2f} s")
