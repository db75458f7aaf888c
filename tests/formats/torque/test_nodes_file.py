import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torsion.formats.torque.nodes_file import parse_nodes_file
from torsion.model.errors import Refused

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
CLEAN = "# Rack 1\nhead np=4\n\ngpu-1.lab np=16 gpus=2 ib rtx-3090\n"


def nodes(text):
    data = text if isinstance(text, bytes) else text.encode()
    return {
        each.names[0]: {pair.attribute: pair.value for pair in each.assignments}
        for each in parse_nodes_file(data, "nodes")
    }


def test_a_line_gives_a_node_with_its_attributes_and_properties():
    assert nodes(CLEAN) == {
        "head": {"np": "4"},
        "gpu-1.lab": {"np": "16", "gpus": "2", "properties": "ib,rtx-3090"},
    }


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        f"\ufeff{CLEAN}\x1a",
        CLEAN.rstrip(),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.replace("-", "–"),
        CLEAN.replace("-", "–").encode("cp1252"),
        CLEAN.replace("=", " = "),
        CLEAN.replace("np=", "NP=").replace("gpus", "GPUs"),
        CLEAN.replace("=4", "=“4”"),
        CLEAN.replace("\n", "  # müde, isn't it\n  ").encode("latin-1"),
        CLEAN.replace("ib ", "ib, "),
        CLEAN.replace("ib ", "properties=ib,"),
        CLEAN.replace("head", "head:ts"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved):
    assert nodes(saved) == nodes(CLEAN)


def test_a_range_is_padded_like_its_first_number():
    assert list(nodes("c[08-10,7].lab np=2")) == ["c08.lab", "c09.lab", "c10.lab", "c7.lab"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("node2 .cluster np=8", "'node2 .cluster' has a stray blank; write 'node2.cluster'"),
        ("node2. cluster np=8", "stray blank"),
        ("node -2 np=8", "stray blank"),
        ("node [1-4]", "stray blank"),
        ("node 2 np=8", "ambiguous"),
        ("node2 np 8", "np has no value"),
        ("node2 np=", "whole number"),
        ("node2 np=0", "1 or more"),
        ("node2 np=1,024", "whole number"),
        ("node2 np=8 np=4", "given twice"),
        ("node2 ppn=8", "did you mean np?"),
        ("node2 np:8", "not a property"),
        ("node2 np=8 .cluster", "not a property"),
        ("np=8 node2", "put the name first"),
        ("HEAD", "already on line 1"),
        ("c[9-1]", "bad range"),
        ("c[1-999999999]", "at most 100000 nodes"),
        ("c2 note='open", "never closed"),
    ],
)
def test_a_doubtful_line_is_named_with_its_cause(line, words):
    with pytest.raises(Refused, match=f"nodes:2: .*{re.escape(words)}"):
        nodes(f"head\n{line}\n")


def test_utf_16_is_refused_by_name():
    with pytest.raises(Refused, match="UTF-16"):
        nodes(CLEAN.encode("utf-16"))


labels = st.from_regex(r"[a-z][a-z0-9.-]{0,8}[0-9]", fullmatch=True)


@seeded
@given(st.dictionaries(labels, st.tuples(st.integers(1, 512), st.sets(labels, max_size=3))))
def test_what_is_written_is_read_back(cluster):
    text = "".join(f"{name} np={np} {' '.join(has)}\n" for name, (np, has) in cluster.items())
    assert {
        name: (int(read["np"]), set(read.get("properties", "").split(",")) - {""})
        for name, read in nodes(text).items()
    } == cluster


@seeded
@given(st.binary() | st.text("c1 =np[]-,.#\"'“–\n\\:").map(str.encode))
def test_no_text_crashes_the_parser_or_yields_a_name_that_is_not_one(data):
    with suppress(Refused):
        assert all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in nodes(data))
