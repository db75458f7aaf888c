import gzip
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torsion.formats.torque.submission.line_endings import ScriptError, runnable
from torsion.formats.torque.submission.script import read_script

CLEAN = "#!/bin/sh\n#PBS -N tides\n\n# a remark\n  #PBS -j oe\ncat <<END\nhello\nEND\n"
PAYLOADS = [
    gzip.compress(b"data\r\n" * 50, mtime=0) + b"\r\n",
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\r\n",
    b"%PDF-1.4\r\n%\xe2\xe3\r\nstream\r\n\0\1\r\n",
]
PIECES = [b"#PBS", b" -l ", b"\r\n", b"\n", b"\r", b"\\", b"<<E", b"E", b"exit", b"\0", b"\xff\xfe"]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("oe\n", "oe\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
    ],
)
def test_a_script_is_the_same_however_it_was_saved(saved):
    assert read_script(saved) == read_script(CLEAN.encode())
    assert read_script(saved).content == CLEAN.encode()


@pytest.mark.parametrize("payload", PAYLOADS)
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_binary_payload_stays_intact(payload, line_end):
    text = b"#!/bin/sh\n#PBS -N unpack\nsed '1,/^__DATA__$/d' $0 >out\nexit\n__DATA__\n"
    assert runnable(text.replace(b"\n", line_end) + payload) == text + payload


@pytest.mark.parametrize(
    "script",
    [
        "#!/bin/sh\necho 结果\n".encode("gbk"),
        "#!/bin/sh\necho größe\n".encode("latin-1"),
        b"#!/bin/sh\ncat >table.csv <<'END'\na,b\r\n1,2\r\nEND\n",
        b"#!/bin/sh\ntail -n 2 $0\nexit 0\na,b\r\n1,2\r\n",
        b"#!/bin/sh\ntr -d '\r' <in\n",
    ],
)
def test_a_unix_script_is_not_touched(script):
    assert runnable(script) == script


def test_windows_lines_pasted_into_a_unix_script_are_mended():
    assert (
        runnable(b"#!/bin/sh\nexec >log\ncd x\r\n./run\r\n")
        == b"#!/bin/sh\nexec >log\ncd x\n./run\n"
    )


def test_a_stray_control_character_does_not_end_the_mending():
    assert (
        runnable(b"#!/bin/sh\r\ncut -d '\1' a\r\nwc b\r\n") == b"#!/bin/sh\ncut -d '\1' a\nwc b\n"
    )


def test_comments_do_not_end_the_header():
    script = read_script(b"#PBS -N a\n: note\n##PBS -h\n# PBS -h\n#!PBS -h\n#PBS_X=1\n#PBS-V\nls\n")
    assert script.directives == [(1, " -N a"), (7, "-V")]


@pytest.mark.parametrize("more", ["mem=1gb", "#PBS mem=1gb", "   mem=1gb"])
def test_a_backslash_continues_a_directive(more):
    script = read_script(f"#PBS -l nodes=1,\\\r\n{more}\r\n#PBS -h\r\n".encode())
    assert [text.replace(" ", "") for _, text in script.directives] == ["-lnodes=1,mem=1gb", "-h"]


@pytest.mark.parametrize("remark", [b"# from C:\\", "性能".encode("shift_jis"), b"# \0"])
def test_no_remark_swallows_the_next_directive(remark):
    script = read_script(b"#!/bin/sh\n#PBS -N a %b\n#PBS -h\n" % remark)
    assert script.directives[1:] == [(3, " -h")]


def test_a_typographic_dash_in_a_command_is_named_and_kept():
    script = read_script(saved := "#!/bin/sh\nmpirun –np 8 ./a\n".encode())
    assert script.content == saved
    assert script.warnings == [(2, "–np starts with a typographic dash; retype it as -")]


@pytest.mark.parametrize("line", ["echo 'a –b'", "ls # then –l", "echo pages 3–9 – all"])
def test_dashes_in_text_draw_no_warning(line):
    assert read_script(line.encode()).warnings == []


def test_the_prefix_may_be_another_or_none():
    assert read_script(b"#PBS -h\n#JOB -V\n", "#JOB").directives == [(2, " -V")]
    assert read_script(b"#PBS -h\n", "").directives == []


def test_a_program_is_refused_with_the_way_to_run_it():
    with pytest.raises(ScriptError, match="qsub -- PROGRAM"):
        read_script(b"\x7fELF\2\1\1\0\0")


def test_directives_have_a_limit():
    with pytest.raises(ScriptError, match="262144 bytes"):
        read_script(b"#PBS -N name\n" * 100_000)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=5)).map(b"".join))
def test_no_bytes_crash_the_reader(saved):
    with suppress(ScriptError):
        script = read_script(saved)
        assert not any("\n" in text for _, text in script.directives)
