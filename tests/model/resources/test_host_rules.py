"""Rules for a job's hosts, against a search of every choice of hosts."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torsion.model.cluster.node import Node
from torsion.model.errors import Refused
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.placement import FreeResources, place

ROOMS = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 1), st.sampled_from("ab")), max_size=6)


@settings(max_examples=300, deadline=None)
@given(ROOMS, st.integers(1, 8), st.data())
def test_a_job_is_placed_by_its_rules_whenever_any_choice_of_hosts_allows_it(sizes, pieces, data):
    least = data.draw(st.integers(1, min(3, pieces)))
    most, gpus = data.draw(st.integers(least, 5)), data.draw(st.integers(0, 1))
    grouped, required = data.draw(st.booleans()), data.draw(st.booleans())
    asked = {"select": str(pieces), "hosts": f"{least}-{most}", "host_gpus": str(gpus)}
    asked |= {"place": "group=rack"} if grouped else {}
    asked |= {"required_hosts": "n1"} if required else {}
    rooms = {
        f"n{n}": FreeResources(Node(f"n{n}", 4, resources={"rack": rack}), slots, free_gpus, 1)
        for n, (slots, free_gpus, rack) in enumerate(sizes)
    }

    def is_allowed(names):
        chosen = [rooms[name] for name in names]
        return (
            least <= len(chosen) <= min(most, pieces)
            and sum(room.slots for room in chosen) >= pieces
            and all(room.slots and room.gpus >= gpus for room in chosen)
            and (not grouped or len({room.node.values("rack") for room in chosen}) == 1)
            and (not required or "n1" in names)
        )

    found = place(parse_request(asked), rooms.values())
    assert bool(found) == any(is_allowed(c) for n in range(1, 6) for c in combinations(rooms, n))
    if found:
        assert is_allowed([share.node for share in found])
        assert sum(share.slots for share in found) == pieces
        assert all(0 < x.slots <= rooms[x.node].slots and x.gpus == gpus for x in found)


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"select": "4-2"}, "must rise"),
        ({"select": "2-4", "place": "pack"}, "place=scatter"),
        ({"select": "2", "hosts": "3"}, "has only 2"),
        ({"select": "1+1:ncpus=2", "hosts": "2"}, "one kind of chunk"),
        ({"select": "8", "hosts": "2", "host_pieces": "3"}, "keep one"),
        ({"nodes": "2", "required_hosts": "n[1-3]"}, "can use only 2"),
    ],
)
def test_rules_that_contradict_the_chunks_are_refused(asked, words):
    with pytest.raises(Refused, match=words):
        parse_request(asked, strict=True)


def test_a_stored_job_whose_site_had_such_a_name_for_a_label_still_parses():
    assert parse_request({"hosts": "blue", "host_mem": "plenty"}).hosts is None
