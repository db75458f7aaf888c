"""A job's limits are those that pam_limits gives a login."""

import ctypes.util
import json
import os
import pwd
import resource
import subprocess
import sys

import pytest

from torsion.formats.pam_limits import parse_limits
from torsion.mom.supervisor.processes.children import find_account
from torsion.mom.supervisor.processes.login_limits import with_limits
from torsion.mom.supervisor.records.run_record import Account

ANA = Account("ana", 1500, "lab", 700, (700, 800), "/", "/bin/sh")
NOFILE = resource.RLIMIT_NOFILE
OPEN_SESSION = """
import ctypes, json, resource, sys
pam, handle, talk = ctypes.CDLL("libpam.so.0"), ctypes.c_void_p(), (ctypes.c_void_p * 2)()
directory = sys.argv[1].encode()
assert not pam.pam_start_confdir(b"job", b"nobody", talk, directory, ctypes.byref(handle))
assert not pam.pam_open_session(handle, 0)
print(json.dumps([resource.getrlimit(kind) for kind in range(16)]))
"""


def limits(text, account=ANA):
    rules, warnings = parse_limits(text.encode(), "limits.conf")
    assert not warnings
    return {kind: [soft, hard] for kind, soft, hard in with_limits(account, rules).limits}


@pytest.mark.skipif(os.geteuid() != 0 or not ctypes.util.find_library("pam"), reason="needs PAM")
def test_the_real_pam_limits_agrees(tmp_path):
    account = find_account("nobody", pwd.getpwnam("nobody").pw_uid, "")
    text = f"""
        @{account.group} - nofile 400
        nobody soft nofile 300
        nobody soft data 9000000
        * - data 8000000
        * - nofile 500
        * - stack 9000
        * SOFT Stack 7000  # the later line wins
        1000: - cpu 50
        1:999 - cpu 1
        @:{account.gid} - fsize 1000000
        * soft memlock 64
        * hard memlock 32
        * - locks 77
        daemon - nofile 100
    """
    (tmp_path / "limits").write_text(text)
    (tmp_path / "job").write_text(f"session required pam_limits.so conf={tmp_path}/limits\n")
    real = json.loads(
        subprocess.check_output([sys.executable, "-IS", "-c", OPEN_SESSION, tmp_path])
    )
    ours = limits(text, account)
    assert len(ours) == 7
    assert ours == {kind: real[kind] for kind in ours}


@pytest.mark.parametrize(
    ("domain", "applies"),
    [(":1500", True), ("@:800", True), ("@600:700", True), ("@800:900", False), ("@none", False)],
)
def test_a_rule_may_name_ids(domain, applies):
    assert limits(f"{domain} - nofile 99") == ({NOFILE: [99, 99]} if applies else {})


def test_a_user_may_be_exempt_and_root_must_be_named():
    assert limits("* - nofile 99\nana -") == {}
    assert limits("* - nofile 99", Account("root", 0, "root", 0, (0,), "/", "/bin/sh")) == {}


def test_a_file_from_windows_reads_alike_and_a_bad_line_is_named():
    assert limits("\ufeff*\t-  nofile 99\r\n\r\n* - maxlogins 2\r\n") == {NOFILE: [99, 99]}
    rules, warnings = parse_limits(b"#\n* soft nofile 4k\n* sotf nofile 1\n* soft nofile", "f")
    assert (rules, [each[:4] for each in warnings]) == ([], ["f:2:", "f:3:", "f:4:"])
