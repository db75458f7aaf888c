"""Removing a job's TMPDIR."""

import os
import tempfile

import pytest

from torsion.mom.supervisor.files import workspace
from torsion.mom.supervisor.records.run_record import Account, RunRecord

ACCOUNT = Account("ana", 1000, "ana", 1000, (1000,), "/home/ana", "/bin/sh")


@pytest.mark.parametrize("parent", ["/var/tmp", "/tmp"])
def test_an_empty_tmpdir_in_a_system_directory_is_removed_without_a_fork(parent, monkeypatch):
    monkeypatch.setattr(workspace, "ChildProcess", lambda *_: pytest.fail("it forked"))
    with tempfile.TemporaryDirectory(dir=parent) as tmpdir:
        record = RunRecord("1.head", ACCOUNT, "boot", b"", tmpdir, (), (), "", {})
        assert workspace.clean_up(None, record) is None
        assert not os.path.exists(tmpdir)
