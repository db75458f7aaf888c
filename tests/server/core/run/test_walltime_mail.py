"""Mail at a share of a run's walltime."""

from tests.support.server import Server
from torsion.protocol.store.commits import Mail


def test_each_share_is_mailed_once_even_across_a_restart():
    server = Server()
    server.start(server.submit("walltime=100", mail_at_percents=(50, 80)))
    server.wait(60)
    assert ["Reached 50%" in mail.body for mail in server.written(Mail)] == [True]
    server.restart()
    server.wait(30)
    assert sum("Reached 50%" in mail.body for mail in server.written(Mail)) <= 1
    assert sum("Reached 80%" in mail.body for mail in server.written(Mail)) == 1
