from torsion.bus.store.event_log import LogLength


def test_the_event_log_is_bounded_in_bytes_however_small_and_large_commits_alternate():
    length = LogLength()
    assert {length.after(100) for _ in range(6000)} == {5000}
    kept = [length.after(size) for _ in range(1000) for size in (100, 128 << 10)]
    assert 500 < kept[-1] <= 512
    assert [length.after(1 << 20) for _ in range(300)][-1] == 200
    assert [length.after(100) for _ in range(6000)][-1] == 5000
