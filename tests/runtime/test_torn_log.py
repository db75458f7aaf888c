import pytest
from hiredis import pack_command

from torsion.bus.torn_log import cut_off_torn_write

MULTI, EXEC = pack_command((b"MULTI",)), pack_command((b"EXEC",))
# Its value is a script that looks like the end of one transaction and the start of another.
WRITE = MULTI + pack_command((b"HSET", b"blobs", b"digest", EXEC + MULTI + b"\0\0")) + EXEC
ALONE = pack_command((b"PEXPIREAT", b"lease", b"1"))


@pytest.fixture
def mended(tmp_path):
    folder = tmp_path / "appendonlydir"
    folder.mkdir()
    (folder / "store.manifest").write_text("file base seq 1 type b\nfile log seq 1 type i\n")

    def mend(content):
        (folder / "log").write_bytes(content)
        cut_off_torn_write(tmp_path)
        return (folder / "log").read_bytes()

    return mend


@pytest.mark.parametrize("zeros", [0, 1, 100_000])
@pytest.mark.parametrize("last", [WRITE, ALONE], ids=["transaction", "command"])
def test_a_write_that_is_torn_at_any_byte_goes_whole(mended, last, zeros):
    for length in range(len(last)):
        assert mended(WRITE + ALONE + last[:length] + bytes(zeros)) == WRITE + ALONE


@pytest.mark.parametrize("whole", [b"", ALONE, (WRITE + ALONE) * 2000], ids=len)
def test_whole_writes_stay(mended, whole):
    assert mended(whole) == whole


@pytest.mark.parametrize("damage", [b"garbage\r\n", bytes(512), b":1\r\n", b"*0\r\n"])
def test_nothing_is_cut_from_a_log_that_is_damaged_before_its_end(mended, damage):
    log = WRITE + damage + WRITE + MULTI
    assert mended(log) == log
