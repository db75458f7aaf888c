"""A run record is durable, and its space can be used again."""

import os

import pytest
from msgspec.structs import replace

from tests.mom.orders import run_id
from torsion.model.job.run import EndKind, Obit
from torsion.model.reasons import because
from torsion.mom.spool import Spool
from torsion.mom.supervisor import run_record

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


def test_a_discarded_record_is_used_again_and_nothing_of_it_shows(tmp_path):
    spool, old, new = Spool(str(tmp_path)), run_id(1), run_id(2)
    spool.prepare()
    first, second = (run_record.record_path(spool.home, run) for run in (old, new))
    run_record.create(first, replace(RECORD, tmpdir="/tmp/a-longer-name"))
    run_record.finish(first, Obit(EndKind.EXITED, 3, printed=6, output=b"secret"))
    with open(first, "rb") as held:  # so that a new file could not get the same number
        spool.discard(old, reusable=True)
        assert spool.runs() == []
        spool.reuse_spare_record(new)
        assert run_record.read(second) is None
        run_record.create(second, RECORD)
        assert os.path.samestat(os.fstat(held.fileno()), os.stat(second))
    assert run_record.read(second) == (RECORD, None)
    run_record.finish(second, obit := Obit(EndKind.EXITED, 0, printed=4, output=b"mine"))
    assert run_record.read(second) == (RECORD, obit)
    with pytest.raises(FileExistsError):
        run_record.create(second, RECORD)
    assert run_record.read(second) == (RECORD, obit)


def test_a_draft_that_was_never_used_is_found_and_cleared(tmp_path):
    spool = Spool(str(tmp_path))
    spool.prepare()
    run_record.create(run_record.record_path(spool.home, run_id(1)), RECORD)
    spool.discard(run_id(1), reusable=True)
    spool.reuse_spare_record(run_id(2))
    assert spool.runs() == [run_id(2)]
    spool.discard(run_id(2), reusable=True)
    assert os.listdir(tmp_path / "mom_priv/runs") == ["id"]
