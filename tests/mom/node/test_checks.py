"""The built-in health checks."""

import errno
import os

from torsion.mom.node import checks
from torsion.mom.supervisor import kernel


def test_under_autofs_each_file_server_is_asked_once_and_a_stale_home_is_no_fault(monkeypatch):
    mounts = [kernel.Mount(1, "0:40", "/", "/people", "autofs", ["indirect"])]
    for number, (user, server) in enumerate([("ana", 1), ("bob", 1), ("eve", 2)]):
        options = ["rw", f"addr=192.0.2.{server}"]
        mounts.append(kernel.Mount(2, f"0:5{number}", "/", f"/people/{user}", "nfs4", options))
    asked = []

    def statvfs(path):
        asked.append(path)
        if path.endswith("eve"):
            raise OSError(errno.ESTALE, "Stale file handle")

    monkeypatch.setattr(kernel, "mounts", lambda: mounts)
    monkeypatch.setattr(os, "statvfs", statvfs)
    assert checks.check_shared("/people") is None
    assert asked == ["/people/.", "/people/ana", "/people/eve"]
