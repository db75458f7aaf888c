"""What is printed reads back, and no text crashes a parser."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from torsion.model import units
from torsion.model.errors import Refused
from torsion.model.job.ids import JobRef
from torsion.model.job.ranges import Ranges
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.resource_names import KNOWN, normalize_all

seeded = settings(derandomize=True, deadline=None, max_examples=200)
indices = st.sets(st.integers(0, 40))


def text_of(*pieces):
    numbers = st.integers(-1, 10**20).map(str) | st.sampled_from("012")
    return st.lists(st.sampled_from(pieces) | numbers | st.text(max_size=2), max_size=8).map(
        "".join
    )


def ranges_of(numbers):
    return Ranges.of((number, number) for number in numbers)


@seeded
@given(st.integers(0, 10**9))
def test_a_duration_reads_back(seconds):
    assert units.parse_duration(units.format_duration(seconds)) == seconds


@seeded
@given(st.integers(0, 2**58))
def test_a_printed_size_reads_back_to_within_its_rounding(size):
    assert abs(units.parse_size(units.format_size(size)) - size) <= size * 0.051


@seeded
@given(text_of(*":.-kKmgtpibBw "))
def test_any_quantity_is_refused_or_has_one_normal_form(text):
    with suppress(ValueError):
        assert units.parse_duration(text) >= 0
    try:
        normal = units.normalize_size(text)
    except ValueError:
        return
    assert units.normalize_size(normal) == normal


@seeded
@given(text_of(*"[].@ -", "head", "lab"))
def test_any_job_id_is_refused_or_reads_back(text):
    try:
        job = JobRef.parse(text)
    except ValueError:
        return
    assert JobRef.parse(job.full("")) == job


@seeded
@given(text_of(*",-: %"))
def test_any_range_is_refused_or_reads_back(text):
    try:
        ranges = Ranges.parse(text)
    except ValueError:
        return
    assert Ranges.parse(str(ranges)).spans == ranges.spans


@seeded
@given(indices, indices)
def test_ranges_behave_as_sets(one, other):
    ours, theirs = ranges_of(one), ranges_of(other)
    assert list(ours | theirs) == sorted(one | other)
    assert list(ours - theirs) == sorted(one - other)
    assert list(ours & theirs) == sorted(one & other)
    assert len(ours) == len(one)
    assert {number for number in range(42) if number in ours} == one


@seeded
@given(st.integers(0, 9), st.integers(0, 30), st.integers(1, 5), indices)
def test_parts_of_a_stepped_range_behave_as_sets_and_read_back(first, length, step, chosen):
    whole = Ranges.parse(f"{first}-{first + length}:{step}")
    members = set(range(first, first + length + 1, step))
    part = whole & ranges_of(chosen)
    assert (set(whole), set(part), set(whole - part)) == (
        members,
        members & chosen,
        members - chosen,
    )
    assert set((whole - part) | part) == members


@settings(seeded, max_examples=500)
@given(
    st.dictionaries(
        st.sampled_from(
            ["nodes", "select", "procs", "ncpus", "mem", "place", "gres", *sorted(KNOWN)]
        ),
        text_of(*":+=#", ":ppn=", ":ncpus=", ":gpus=", ":mem=", ":mpiprocs=", "gb", "excl"),
        max_size=3,
    )
)
def test_any_resources_are_refused_or_need_at_least_one_slot(resources):
    with suppress(Refused):
        need = parse_request(normalize_all(resources, ()))
        assert min(chunk.count * chunk.slots for chunk in need.chunks) >= 1
