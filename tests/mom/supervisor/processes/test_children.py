"""Looking up a job's account, and describing a child's errors."""

import errno
import os

import pytest

from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.processes.children import LaunchError, describe, find_account


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may run others' jobs")
@pytest.mark.parametrize(
    ("user", "uid", "group", "kind"),
    [
        ("no-such-person", 1234, "", "account_unknown"),
        ("daemon", 4321, "", "account_differs"),
        ("daemon", 1, "root", "group_denied"),
        ("daemon", 1, "no-such-group", "group_denied"),
    ],
)
def test_name_uid_and_group_must_all_match(user, uid, group, kind):
    with pytest.raises(LaunchError) as raised:
        find_account(user, uid, group)
    assert raised.value.reason.kind == kind


def test_a_system_error_names_its_path_or_else_its_call():
    with pytest.raises(OSError, match="No space") as refused_write:
        kernel.write("/dev/full", 1)
    assert describe(refused_write.value) == "/dev/full: No space left on device"
    with pytest.raises(OSError, match="Invalid") as refused_call:
        os.sched_setaffinity(0, [])
    assert describe(refused_call.value).startswith("os.sched_setaffinity in ")
    assert describe(refused_call.value).endswith(os.strerror(errno.EINVAL))
