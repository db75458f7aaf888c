"""The quick ways of changing a set of members give what Python's own sets give."""

from hypothesis import given
from hypothesis import strategies as st

from torsion.model.job.ranges import Ranges


@given(
    st.sampled_from([1, 3]),
    st.sampled_from([0, 5, 127, 128, 300]),
    st.lists(st.tuples(st.booleans(), st.integers(0, 1000), st.integers(0, 40)), max_size=12),
)
def test_adding_and_removing_spans_of_members(step, scattered, changes):
    def number(position):
        return 2 + position * step

    expected = {number(200 + 2 * n) for n in range(scattered)}
    members = Ranges.of(((n, n) for n in expected), step)
    for adds, low, length in changes:
        span = Ranges.of([(number(low), number(low + length))], step)
        members = members | span if adds else members - span
        expected = expected | set(span) if adds else expected - set(span)
        assert (list(members), len(members)) == (sorted(expected), len(expected))
        assert list(members.head(length)) == sorted(expected)[:length]
        assert not members or members.is_sound(10_000)


_SPANS = st.lists(st.tuples(st.integers(0, 200), st.integers(0, 6)), max_size=8)


@given(st.sampled_from([1, 3]), _SPANS, _SPANS, _SPANS)
def test_the_difference_and_the_overlap_of_sets_that_share_spans(step, shared, left, right):
    first, second = (
        Ranges.of(((2 + low * step, 2 + (low + more) * step) for low, more in shared + own), step)
        for own in (left, right)
    )
    for found, expected in (
        (first - second, set(first) - set(second)),
        (first & second, set(first) & set(second)),
    ):
        assert found == Ranges.of(((n, n) for n in expected), step)
