"""Reading /proc/PID/stat."""

import os
import shutil
import subprocess

import psutil

from torsion.mom.supervisor.containment import pids


def test_a_name_with_brackets_and_spaces_does_not_shift_the_fields(tmp_path):
    program = tmp_path / "a) Z 1 (b"
    program.symlink_to(shutil.which("cat"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([program], start_new_session=True, **pipes) as cat:
        cat.stdin.write(b"loaded\n")
        cat.stdout.readline()
        stat = pids.stat_of(cat.pid)
        assert (stat.parent, stat.session, stat.threads) == (os.getpid(), cat.pid, 1)
        assert stat.virtual_bytes == psutil.Process(cat.pid).memory_info().vms
        assert pids.identify(cat.pid) == (cat.pid, stat.started)
    assert pids.stat_of(cat.pid) is None
