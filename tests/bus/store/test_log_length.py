import signal

import msgspec

from tests.support.store import redis_call
from torsion.bus.store.event_log import LoggedEvent, LogLength


def test_the_event_log_is_bounded_in_bytes_however_small_and_large_commits_alternate():
    length = LogLength()
    assert {length.after(100) for _ in range(6000)} == {5000}
    kept = [length.after(size) for _ in range(1000) for size in (100, 128 << 10)]
    assert 500 < kept[-1] <= 512
    assert [length.after(1 << 20) for _ in range(300)][-1] == 200
    assert [length.after(100) for _ in range(6000)][-1] == 5000


def test_a_new_server_counts_the_events_that_earlier_servers_left(start_cluster):
    cluster = start_cluster(nodes=1)
    cluster.kill("pbs_sched", signal.SIGTERM)
    cluster.kill("pbs_server", signal.SIGTERM)
    event = msgspec.msgpack.encode(LoggedEvent(1, "x" * (128 << 10), []))
    add = "for _ = 1, 400 do redis.call('XADD', KEYS[1], '0-*', 'event', ARGV[1]) end"
    redis_call(cluster, "EVAL", add, 1, "events", event)

    cluster.up()
    cluster.submit("true", "-h")

    assert 200 <= redis_call(cluster, "XLEN", "events") < 300
