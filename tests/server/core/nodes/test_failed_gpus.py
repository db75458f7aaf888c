"""What the server does about a GPU that has taken itself out."""

from msgspec.structs import replace

from tests.support.scheduling import Bench, node
from tests.support.server import BATCH, Server
from torsion.model.cluster.node import Gpu, Hardware
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.protocol.mom import Heartbeat
from torsion.server.core.jobs import job_records

GONE = Gpu("0000:01:00.0", fault=because(ReasonKind.GPU_VANISHED, address="0000:01:00.0"))


def test_a_failed_gpu_is_given_to_no_job_and_the_operator_is_told_once(monkeypatch):
    server, told = Server("n1 np=4 gpus=2", BATCH), []
    monkeypatch.setattr(job_records, "mail_operator", lambda _, node, text: told.append(text))
    for memory in (1 << 30, 2 << 30):
        hardware = Hardware(4, memory, gpus=1, gpu_list=(GONE, Gpu("0000:02:00.0")))
        server.tell("n1", Heartbeat(server.state.nodes["n1"].spool, server.state.now, hardware))
    run_id = server.start(server.submit("nodes=1:gpus=1"))
    assert server.state.runs[str(run_id)].exec_gpus == "n1-gpu/1"
    assert told == [
        "has lost a GPU: GPU 0 is out of service: the driver no longer lists it at 0000:01:00.0"
    ]


def test_a_job_on_a_failed_gpu_keeps_no_working_one_from_other_jobs():
    server = Server("n1 np=4 gpus=2", BATCH)
    server.start(server.submit("nodes=1:gpus=1"))
    hardware = Hardware(4, 1 << 30, gpus=1, gpu_list=(GONE, Gpu("0000:02:00.0")))
    server.tell("n1", Heartbeat(server.state.nodes["n1"].spool, server.state.now, hardware))
    assert server.state.room(server.state.nodes["n1"]).gpus == 1
    run_id = server.start(server.submit("nodes=1:gpus=1"))
    assert server.state.runs[str(run_id)].exec_gpus == "n1-gpu/1"
    assert server.state.room(server.state.nodes["n1"]).gpus == 0


def test_the_scheduler_too_hands_out_every_working_gpu_and_no_more():
    whole = node("n1", gpus=2)
    bench = Bench(whole)
    on_failed = bench.start(nodes="1:gpus=1")
    bench.put(replace(whole, hardware=Hardware(4, 1 << 30, gpus=1, gpu_list=(GONE, Gpu("")))))
    bench.start(nodes="1:gpus=1")
    bench.submit(nodes="1:gpus=1")
    bench.finish(on_failed)
    assert bench.schedule() == []
