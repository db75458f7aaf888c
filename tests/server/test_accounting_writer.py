import time

import pytest

from torsion.formats.torque.accounting import lines_of_day
from torsion.protocol.store.commits import Accounted
from torsion.server.accounting_writer import append_once


@pytest.mark.parametrize("written_before_the_crash", [0, 3, 4, 8])
def test_records_stand_once_wherever_a_crash_cut_the_write(tmp_path, written_before_the_crash):
    path, records = tmp_path / "20270101", b"one\ntwo\nsix\n"
    path.write_bytes(b"old\n" + records[:written_before_the_crash])
    assert append_once(path, 4, records) == 16
    assert path.read_bytes() == b"old\n" + records


@pytest.mark.parametrize("left", [b"\0", b"on\0\0\0\0", b"\0\0\0\0two\n", bytes(12), bytes(40)])
def test_zeros_that_a_power_cut_left_are_replaced(tmp_path, left):
    path, records = tmp_path / "20270101", b"one\ntwo\nsix\n"
    path.write_bytes(b"old\n" + left)
    assert append_once(path, 4, records) == 16
    assert path.read_bytes() == b"old\n" + records


@pytest.mark.parametrize("found", [b"", b"old\nan operator's line\n"])
def test_a_file_that_was_moved_or_edited_is_appended_to(tmp_path, found):
    path = tmp_path / "20270101"
    path.write_bytes(found)
    assert append_once(path, 4, b"one\n") == len(found) + 4
    assert path.read_bytes() == found + b"one\n"


def test_a_batch_ends_at_the_first_record_of_another_day():
    midnight = time.mktime((2027, 1, 2, 0, 0, 0, 0, 0, -1))
    offsets = {"a": -2, "b": -2, "c": -0.5, "d": 0, "after the clock was set back": -1}
    records = [Accounted(midnight + offset, text) for text, offset in offsets.items()]
    assert lines_of_day(records, "20270101") == [
        "01/01/2027 23:59:58;a\n",
        "01/01/2027 23:59:58;b\n",
        "01/01/2027 23:59:59;c\n",
    ]
