"""The built-in health checks."""

import errno
import os

import pytest

from torsion.formats.reasons import words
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


@pytest.mark.parametrize(
    ("sssctl", "cause"),
    [
        ("echo 'Online status: Online'", None),
        ("echo 'Online status: Offline'", "the directory service of lab does not answer"),
        (
            "echo 'Unable to get online status' >&2; exit 1",
            "SSSD does not say whether lab is online: Unable to get online status",
        ),
        (None, "SSSD does not say whether lab is online: sssctl cannot be run: No such file"),
    ],
)
def test_a_node_is_healthy_only_while_sssd_says_that_its_domain_is_online(
    tmp_path, monkeypatch, sssctl, cause
):
    if sssctl:
        (tmp_path / "sssctl").write_text(f"#!/bin/sh\n{sssctl}\n")
        (tmp_path / "sssctl").chmod(0o755)
    monkeypatch.setattr(checks, "ROOT_PATH", bytes(tmp_path))
    fault = checks.check_sssd_domain("lab", 60)
    assert words(fault).cause.startswith(cause) if cause else fault is None
