import msgspec

from tests.support.server import Server
from torsion.bus.store.commit_commands import of_purge
from torsion.protocol.store.purged_job import PurgedJob


def test_a_purge_removes_the_same_from_a_jobs_few_fields_as_from_all():
    server = Server()
    parent = server.submit(account="lab")
    child = server.submit(depend=f"afterok:{parent}")
    server.finish(parent)
    server.finish(child)
    jobs = [server.state.jobs[parent], server.state.jobs[child]]
    assert jobs[0].spec.account
    assert jobs[1].dependencies

    purged = msgspec.msgpack.decode(msgspec.msgpack.encode(jobs), type=list[PurgedJob])

    assert of_purge(purged) == of_purge(jobs)
