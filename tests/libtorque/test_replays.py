"""Replays the bytes that real programs sent, which record.py took. This needs no libtorque."""

import json

from tests.libtorque import tm_client as tm
from tests.libtorque.record import FIRST_JOB, RECORDINGS
from tests.libtorque.test_task_manager import Job
from tests.support.libtorque import BatchClient
from torsion.formats.dis import codec, task_messages

SENT = {
    name: [each.encode("latin-1") for each in writes]
    for name, writes in json.loads(RECORDINGS.read_text()).items()
}


def replay(cluster, name):
    """Returns what the replies hold. A program dials again after it has disconnected."""
    writes, values = list(SENT[name]), []
    while writes:
        with BatchClient(cluster) as client:
            while writes and (reply := client.exchange(writes.pop(0))):
                assert reply.code == 0, (name, reply)
                values.append(reply.value)
    return values


def test_what_torques_commands_drmaa_and_ood_core_sent_is_carried_out(cluster):
    cluster.qmgr(f"set server next_job_number = {FIRST_JOB}")
    job, array, third = "7001.localhost", "7002[].localhost", "7003.localhost"
    assert replay(cluster, "qsub")[0] == job
    assert replay(cluster, "qsub of an array")[0] == array
    for name in ("qalter", "qdel", "qmgr", "pbsnodes"):
        replay(cluster, name)
    assert replay(cluster, "qstat")[-1][job].items() >= {
        ("Job_Name", "renamed"),
        ("job_state", "H"),
        ("Join_Path", "oe"),
        ("umask", "0027"),
        ("Resource_List.nodes", "1:ppn=2"),
        ("Resource_List.mem", "1gb"),
    }
    assert cluster.job(array).items() >= {
        ("depend", f"afterok:{job}"),
        ("array_indices_deleted", "2"),
        ("job_array_request", "1-3%2"),
        ("Rerunable", "False"),
    }
    assert replay(cluster, "qselect") == [[job]]
    assert "replayed" in replay(cluster, "qstat of queues")[-1]
    drmaa = replay(cluster, "drmaa")
    assert drmaa[0] == third
    assert drmaa[-1][third].items() >= {("job_state", "C"), ("Job_Name", "drmaa")}
    state, _, _, nodes = replay(cluster, "ood_core")
    assert state == {job: {"job_state": "H"}}
    assert nodes["node1"]["note"] == "replayed"


def test_what_torques_pbsdsh_sent_starts_its_task(cluster):
    job = Job(cluster, "replayed")
    decoder = codec.Decoder(task_messages.read_request, 1 << 20)
    decoder.feed(b"".join(SENT["pbsdsh"]))
    *_, recorded = iter(decoder.take, None)

    def send(data, count):
        for old, name in ((recorded.job_id, "PBS_JOBID"), (recorded.cookie, "PBS_JOBCOOKIE")):
            data = data.replace(codec.string(old), codec.text(job.variables[name]))
        return tm.exchange(job.variables, data, count)

    init, spawn, obit = SENT["pbsdsh"]
    assert send(init, 1) == [0, 1, 4]
    assert send(spawn, 1) == [0, 2, recorded.task]
    assert send(obit, 1) == [0, 3, 0]
    assert job.output.read_text() == "replayed\n"
    cluster.run("qdel", job.id)
