import os
import subprocess
import sys

from torsion import __version__
from torsion.commands.framework.registry import all_commands
from torsion.commands.install import install


def run(*argv):
    env = {"PBS_CLIENTRETRY": "0"}
    return subprocess.run(argv, capture_output=True, text=True, env=env, stdin=subprocess.DEVNULL)


def test_a_second_install_repairs_only_what_differs(tmp_path):
    assert len(install(tmp_path / "bin", tmp_path / "share")) == 3 * len(all_commands())
    (tmp_path / "bin/qsub").write_text("edited")
    (tmp_path / "bin/qdel").chmod(0o600)
    changed = install(tmp_path / "bin", tmp_path / "share")
    assert changed == [tmp_path / "bin/qdel", tmp_path / "bin/qsub"]


def test_help_needs_no_cluster(tmp_path):
    install(tmp_path, socket=str(tmp_path / "absent"))
    assert "Examples:" in run(tmp_path / "qsub", "--help").stdout
    assert __version__ in run(tmp_path / "qstat", "--version").stdout


def test_the_interpreters_path_may_hold_blanks(tmp_path, monkeypatch):
    (python := tmp_path / "my python").symlink_to(os.path.realpath(sys.executable))
    monkeypatch.setattr(sys, "executable", str(python))
    install(tmp_path, socket=str(tmp_path / "absent"))
    assert "trqauthd is not running" in run(tmp_path / "qdel", "1").stderr


def test_a_command_imports_only_the_relay_and_sockets(tmp_path):
    def imported(*words):
        report = run(sys.executable, "-IS", "-X", "importtime", *words).stderr
        return {line.split()[-1] for line in report.splitlines() if line.startswith("import time")}

    install(tmp_path, socket=str(tmp_path / "absent"))
    assert imported(tmp_path / "qdel", "1") - imported("-c", "pass") == {"relay", "_socket"}
