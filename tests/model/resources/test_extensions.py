from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torsion.model.cluster.node import Hardware, Node
from torsion.model.errors import Refused
from torsion.model.resources.labels import any_of, none_of, suits
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.resource_names import EXTENSIONS, normalize_all

NODE = Node("n07", properties=("ib",), aliases=("gate",), hardware=Hardware(arch="x86_64"))
NAMES = [*EXTENSIONS, "gres", "feature", "neednodes", "nodes", "procs", "ncpus", "select", "gpus"]
PIECES = [*":+,|@![]-^#=", "gpu", "n", "0", "2", "3", "ppn=", "ADVRES", "ANYOF:FEATURE:", "gb"]


@pytest.mark.parametrize(
    ("names", "listed"),
    [
        ("n[01-10]", True), ("n[1-10]", False), ("n[03,07],n9", True), ("n1+N07.lab.example", True),
        ("n1:gate", True), ("eth|ib", True), ("eth|IB", False), ("aarch64|x86_64", True),
    ],
)  # fmt: skip
def test_a_list_holds_a_node_by_any_of_its_names_or_properties(names, listed):
    assert (suits(NODE, any_of(names)), suits(NODE, none_of(names))) == (listed, not listed)


@pytest.mark.parametrize(("arch", "fits"), [("x86_64", True), ("AMD64", True), ("arm64", False)])
def test_arch_is_the_nodes_processor(arch, fits):
    [label] = parse_request({"arch": arch}, strict=True).chunks[0].labels
    assert suits(NODE, label) == fits


@settings(derandomize=True, deadline=None, max_examples=2000)
@given(
    st.dictionaries(
        st.sampled_from(NAMES),
        st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join),
        max_size=3,
    )
)
def test_any_request_is_refused_or_can_be_tried_on_a_node(typed):
    with suppress(Refused):
        need = parse_request(normalize_all(typed, ()), strict=True)
        assert need.slots > 0
        assert {suits(NODE, label) for chunk in need.chunks for label in chunk.labels} <= {0, 1}
