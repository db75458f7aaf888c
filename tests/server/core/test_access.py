from tests.support.server import ANA, BEN, ROOT, ref
from torsion.model.errors import Code
from torsion.protocol.client.requests import (
    HoldJob,
    ReleaseJob,
)


def test_manager_rights_count_only_from_server_and_admin_hosts(server):
    server.qmgr("set server managers = ben@*")
    number = server.submit()
    for who in (BEN, ROOT):
        assert server.refused(HoldJob(ref(number)), who, "n1").code is Code.UNAUTHORIZED
    server.ok(HoldJob(ref(number), kinds="s"), BEN)
    assert server.refused(ReleaseJob(ref(number), kinds="s"), ANA).code is Code.UNAUTHORIZED
    server.qmgr("set server admin_hosts = n1")
    server.ok(ReleaseJob(ref(number), kinds="s"), BEN, "n1")
