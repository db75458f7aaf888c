import re

import pytest
from hiredis import pack_command

from torsion.bus.torn_log import cut_off_torn_write

MULTI, EXEC = pack_command((b"MULTI",)), pack_command((b"EXEC",))
# Its value is a script that looks like the end of one transaction and the start of another.
WRITE = MULTI + pack_command((b"HSET", b"blobs", b"digest", EXEC + MULTI + b"\0\0")) + EXEC
ALONE = pack_command((b"PEXPIREAT", b"lease", b"1"))


@pytest.fixture
def repaired(tmp_path):
    directory = tmp_path / "appendonlydir"
    directory.mkdir()
    (directory / "store.manifest").write_text("file base seq 1 type b\nfile log seq 1 type i\n")

    def repair(content, **options):
        (directory / "log").write_bytes(content)
        cut_off_torn_write(tmp_path, **options)
        return (directory / "log").read_bytes()

    return repair


@pytest.mark.parametrize("zeros", [0, 1, 100_000])
@pytest.mark.parametrize("last", [WRITE, ALONE], ids=["transaction", "command"])
def test_a_write_that_is_torn_at_any_byte_goes_whole(repaired, last, zeros):
    for length in range(len(last)):
        assert repaired(WRITE + ALONE + last[:length] + bytes(zeros)) == WRITE + ALONE


@pytest.mark.parametrize("whole", [b"", ALONE, (WRITE + ALONE) * 2000], ids=len)
def test_whole_writes_stay(repaired, whole):
    assert repaired(whole) == whole


@pytest.mark.parametrize("damage", [b"garbage\r\n", bytes(512), b":1\r\n", b"*0\r\n"])
def test_nothing_is_cut_from_a_log_that_is_damaged_before_its_end(repaired, damage, capsys):
    log = WRITE + damage + WRITE + MULTI
    assert repaired(log) == log
    assert f"damaged at byte {len(WRITE)} of {len(log)}" in capsys.readouterr().err


def test_a_damaged_length_is_not_taken_for_a_torn_value(repaired):
    log = WRITE + ALONE.replace(b"$5", b"$9999") + WRITE
    assert repaired(log) == log


def test_a_last_transaction_that_is_damaged_but_complete_is_not_cut(repaired):
    log = WRITE + MULTI + ALONE + b"?" + EXEC[1:]
    assert repaired(log) == log


@pytest.mark.parametrize("tail", [b"\xff\x01stale data", MULTI + bytes(9) + b"stale", b"#TS:1"])
def test_a_tail_that_holds_no_write_is_cut_and_kept(repaired, tail, tmp_path, capsys):
    whole = b"#TS:1700000000\r\n" + WRITE
    assert repaired(whole + tail) == whole
    [kept] = tmp_path.glob("cut-*")
    assert (kept.read_bytes(), kept.stat().st_mode & 0o077) == (tail, 0)
    assert str(kept) in capsys.readouterr().err


def test_an_operator_can_give_up_what_follows_damage(repaired, tmp_path):
    rest = MULTI + bytes(20) + EXEC + WRITE
    assert repaired(WRITE + rest, at_damage=True) == WRITE
    assert [path.read_bytes() for path in tmp_path.glob("cut-*")] == [rest]


@pytest.mark.parametrize(
    "line",
    [
        "file log seq 2 type i startoffset 0",
        "file log seq 2 type i startoffset 120 endoffset 4096",
        ' TYPE i\tSeq 2  file "log" later "a b"\r',
        "# remark\nfile log seq 2 type i\nfile gone seq 1 type h",
    ],
)
def test_the_manifest_is_read_as_redis_reads_it(repaired, line, tmp_path):
    directory = tmp_path / "appendonlydir"
    (directory / "store.manifest").write_text(f"file older seq 1 type i startoffset 0\n{line}\n")
    (directory / "temp-store.manifest").write_text("file dra")
    assert repaired(WRITE + MULTI + bytes(9)) == WRITE


@pytest.mark.parametrize(
    "text", ["", "file log seq\n", "file ../log seq 1 type i\n", "file gone seq 1 type i\n", None]
)
def test_a_repair_that_cannot_be_made_says_so(repaired, text, tmp_path, capsys):
    manifest = tmp_path / "appendonlydir/store.manifest"
    manifest.unlink() if text is None else manifest.write_text(text)
    assert repaired(WRITE + MULTI) == WRITE + MULTI
    assert re.match(f"Redis's log was not repaired: .*{tmp_path}", capsys.readouterr().err)


def test_a_new_store_needs_no_repair(tmp_path, capsys):
    assert cut_off_torn_write(tmp_path)
    assert capsys.readouterr().err == ""
