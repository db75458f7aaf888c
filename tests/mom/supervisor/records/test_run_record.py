"""A run record and the journal of a series are durable, and a torn one is not believed."""

import os
import struct
import zlib

import pytest
from msgspec.structs import replace

from tests.mom.orders import run_id
from torsion.model.job.run import EndKind, Obit
from torsion.model.reasons import because
from torsion.mom.spool import Spool
from torsion.mom.supervisor.records import run_record, series_journal
from torsion.protocol.mom import EndedMember

ACCOUNT = run_record.Account("ana", 1000, "ana", 1000, (1000,), "/home/ana", "/bin/sh")
RECORD = run_record.RunRecord("1.head", ACCOUNT, "boot", b"cookie", "/tmp/x", (), (), "", {})


def test_an_obit_takes_no_new_space_and_a_torn_one_is_not_believed(tmp_path):
    path, obit = tmp_path / "record", Obit(EndKind.EXITED, 3, because("over_time"))
    assert run_record.read(str(path)) is None
    run_record.create(str(path), RECORD)
    size = path.stat().st_size
    assert run_record.read(str(path)) == (RECORD, None)
    run_record.finish(str(path), obit)
    assert (run_record.read(str(path)), path.stat().st_size) == ((RECORD, obit), size)
    path.write_bytes(path.read_bytes().replace(b"exit_status\x03", b"exit_status\x00"))
    assert run_record.read(str(path)) == (RECORD, None)
    path.write_bytes(b"")
    assert run_record.read(str(path)) == (None, None)


def test_a_record_is_never_written_over(tmp_path):
    path, obit = str(tmp_path / "record"), Obit(EndKind.EXITED, 0, printed=4, output=b"mine")
    run_record.create(path, RECORD)
    run_record.finish(path, obit)
    with pytest.raises(FileExistsError):
        run_record.create(path, RECORD)
    assert run_record.read(path) == (RECORD, obit)


@pytest.mark.parametrize("suffix", ["", run_record.DRAFT_SUFFIX, series_journal.JOURNAL_SUFFIX])
def test_whatever_a_part_has_left_is_found_and_cleared(tmp_path, suffix):
    spool, runs = Spool(str(tmp_path)), tmp_path / "mom_priv/runs"
    runs.mkdir(parents=True)
    (runs / "spare0").touch()  # as the first release leaves them
    spool.prepare()
    (runs / f"{run_id(2)}{suffix}").touch()
    assert spool.runs() == [run_id(2)]
    spool.discard(run_id(2))
    assert os.listdir(runs) == ["id"]


def test_a_journal_is_synced_once_for_many_members(tmp_path, monkeypatch):
    journal, synced_after = series_journal.JournalWriter(str(tmp_path / "record")), []
    monkeypatch.setattr(os, "fdatasync", lambda _: synced_after.append(count))
    for count in range(100):
        journal.add(series_journal.JournalEntry(f"1[{count}].head", "/tmp/x", ()))
    journal.close()
    assert synced_after == [32, 64, 96]


def test_the_record_of_a_series_is_that_of_its_last_whole_entry(tmp_path):
    path, obit = str(tmp_path / "record"), Obit(EndKind.EXITED, 3)
    journal = series_journal.JournalWriter(path)
    run_record.create(path, RECORD)
    ends = [EndedMember(n, n + 1, 0.0, 7, obit) for n in (1, 2)]
    journal.add(series_journal.JournalEntry("1[2].head", "/tmp/2", (), ends[0]))
    journal.add(series_journal.JournalEntry("1[2].head", "/tmp/2", (), obit=obit))
    journal.add(series_journal.JournalEntry("1[3].head", "/tmp/3", (), ends[1]))
    journal.close()
    last = replace(RECORD, job_id="1[3].head", tmpdir="/tmp/3", earlier_tmpdir="/tmp/2")
    assert run_record.read(path) == (last, None)
    assert series_journal.read_synced(path) == tuple(ends)
    file = tmp_path / "record.series"
    file.write_bytes(file.read_bytes()[:-3] + bytes(100))  # as a power cut may leave it
    assert run_record.read(path) == (replace(last, job_id="1[2].head", tmpdir="/tmp/2"), obit)
    assert series_journal.read_synced(path) == (ends[0],)


@pytest.mark.parametrize("has_moved_on", [False, True])
def test_the_first_release_takes_no_later_members_obit_for_the_firsts(tmp_path, has_moved_on):
    """It reads no journal, and believes any obit that has a plain CRC-32."""
    path, obit = tmp_path / "record", Obit(EndKind.EXITED, 3)
    journal = series_journal.JournalWriter(str(path))
    run_record.create(str(path), RECORD)
    ended = EndedMember(1, 2, 0.0, 7, Obit(EndKind.EXITED, 0)) if has_moved_on else None
    journal.add(series_journal.JournalEntry("1[2].head", "/tmp/2", (), ended))
    journal.close()
    run_record.finish(str(path), obit)
    assert run_record.read(str(path)).obit == obit
    length, checksum = struct.unpack_from("<II", data := path.read_bytes())
    assert (zlib.crc32(data[8 : 8 + length]) != checksum) == has_moved_on
