"""A search finds each line once, and a file on the submit host reads as one on the node does."""

import io
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torsion.model.job.ids import JobRef
from torsion.mom.user_files import contents
from torsion.protocol.client.file_queries import ReadOutput


def search(data, text):
    found, offset, line = [], 0, 0
    while offset < len(data):
        file = contents.OpenFile(b"", len(data), 0, offset, io.BytesIO(data[offset:]))
        piece = contents.piece_of(file, ReadOutput(JobRef(1), "o", offset, find=text))
        found += [(line + each.line, each.offset) for each in piece.found]
        assert piece.end > offset
        offset, line = piece.end, line + piece.lines
    return found


@given(st.text("aB.\n", max_size=200), st.integers(3, 40))
def test_a_search_finds_every_line_whatever_the_size_of_a_block_or_a_page(text, block):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("_BLOCK_BYTES", block), ("_SEARCHED_BYTES", 50), ("MAX_FOUND", 2)):
            patch.setattr(contents, name, value)
        found = search(text.encode(), "Ab")
    wanted = [number for number, line in enumerate(text.lower().split("\n")) if "ab" in line]
    assert sorted({line for line, _ in found}) == wanted
    assert all(text.count("\n", 0, offset) == line for line, offset in found)
    assert len(found) == len(set(found))


@pytest.fixture
def ssh(tmp_path):
    """Stands in for a host whose login script prints something."""
    program = tmp_path / "ssh"
    program.write_text("#!/bin/sh\nprintf Welcome\nexec sh\n")
    program.chmod(0o755)
    return str(program)


@pytest.mark.parametrize("offset", [0, 4, -3, -99, 99])
def test_a_piece_over_ssh_is_the_same_as_one_from_here(tmp_path, ssh, offset):
    path = tmp_path / "it's $(an) \\ odd\nname"
    path.write_bytes(b"\0\xff\n3456789")
    question, name = ReadOutput(JobRef(1), "o", offset, 5), os.fsencode(path)
    here = contents.piece_of(contents.open_here(name, os.getuid(), offset), question)
    there = contents.piece_of(
        contents.open_over_ssh(ssh, b"h", name, os.getuid(), offset), question
    )
    assert (there.data, there.start, there.end, there.size) == (here.data, here.start, here.end, 10)


def test_over_ssh_a_missing_or_foreign_file_is_refused(tmp_path, ssh):
    with pytest.raises(OSError, match="No such file"):
        contents.open_over_ssh(ssh, b"h", os.fsencode(tmp_path / "absent"), os.getuid(), 0)
    with pytest.raises(PermissionError, match="not the job's output"):
        contents.open_over_ssh(ssh, b"h", os.fsencode(ssh), os.getuid() + 1, 0)


def test_a_connection_that_breaks_adds_no_text_and_fails_a_search(tmp_path):
    program = tmp_path / "ssh"
    program.write_text(
        f"#!/bin/sh\ncat >/dev/null; printf 'torsion-file {os.getuid()} 99 0 0\\nbegun'\n"
        "echo 'Connection closed' >&2\n"
    )
    program.chmod(0o755)

    def read(**question):
        file = contents.open_over_ssh(str(program), b"h", b"out", os.getuid(), 0)
        return contents.piece_of(file, ReadOutput(JobRef(1), "o", **question))

    assert read(length=99).data == b"begun"
    with pytest.raises(OSError, match="ended before the search did"):
        read(find="absent")
    program.write_text("#!/bin/sh\ncat >/dev/null; echo 'No route to host' >&2\n")
    with pytest.raises(OSError, match="No route to host"):
        read(length=99)
