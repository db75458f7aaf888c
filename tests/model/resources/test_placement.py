import random
from itertools import product

import pytest

from torsion.model.cluster.node import Node
from torsion.model.resources.placement import FreeResources, place
from torsion.model.resources.request import Arrangement, Chunk, ResourceRequest


def fits_somehow(need, rooms):
    pieces = [chunk for chunk in need.chunks for _ in range(chunk.count)]
    hosts_used = {Arrangement.SCATTER: len(pieces), Arrangement.PACK: 1}.get(need.arrangement)
    for choice in product(range(len(rooms)), repeat=len(pieces)):
        left = list(rooms)
        for at, piece in zip(choice, pieces, strict=True):
            if not left[at].holds(piece):
                break
            left[at] = left[at].less(piece, 1)
        else:
            if hosts_used in (None, len(set(choice))):
                return True
    return False


@pytest.mark.parametrize("arrangement", Arrangement)
def test_a_small_request_is_placed_whenever_there_is_a_way(arrangement):
    rng, placed = random.Random(1), 0

    def labels():
        return ("ib",) * (rng.random() < 0.3)

    for _ in range(600):
        rooms = [
            FreeResources(
                Node(f"n{n}", properties=labels()), *(rng.randint(0, top) for top in (7, 2, 6))
            )
            for n in range(3)
        ]
        chunks = tuple(
            Chunk(*(rng.randint(*r) for r in ((1, 2), (1, 3), (0, 1), (0, 1))), labels=labels())
            for _ in range(rng.randint(1, 2))
        )
        need = ResourceRequest(chunks, arrangement, False, 0, (), "")
        shares = place(need, rooms)
        assert (shares is not None) == fits_somehow(need, rooms), (need, rooms)
        for share in shares or ():
            room = rooms[int(share.node[1:])]
            assert min(room.slots - share.slots, room.gpus - share.gpus) >= 0
            assert share.memory <= room.memory
        placed += bool(shares)
    assert 30 < placed < 570


def test_a_gpu_chunk_gives_way_to_a_chunk_that_needs_its_host():
    rooms = [FreeResources(Node("a"), 2, 1, 0), FreeResources(Node("b"), 1, 1, 0)]
    need = ResourceRequest((Chunk(1, 2), Chunk(1, 1, gpus=1)), Arrangement.FREE, False, 0, (), "")
    assert [(share.node, share.slots) for share in place(need, rooms)] == [("a", 2), ("b", 1)]
