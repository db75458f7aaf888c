import pytest

from torsion.protocol.mom import HEARTBEAT_SECONDS, until_next_heartbeat


def test_nodes_that_started_close_together_beat_at_the_same_moment():
    moments = [now + until_next_heartbeat(now) for now in (1000.101, 1000.12, 1000.149)]
    assert moments == pytest.approx([1000.1 + HEARTBEAT_SECONDS] * 3)


def test_a_beat_that_is_a_little_late_does_not_move_the_next():
    now = 1000.1
    for _ in range(100):
        now += 0.003
        now += until_next_heartbeat(now)
    assert now == pytest.approx(1000.1 + 100 * HEARTBEAT_SECONDS)
