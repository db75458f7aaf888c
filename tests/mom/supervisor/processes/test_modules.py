"""`module load` works in a script of either family of shells, under a login shell of either."""

import os
import shutil
import subprocess

import pytest

from torsion.mom.supervisor.processes.modules import with_module_command

USE = "#PBS -N a\n\nmodule load gcc\nprintenv LOADEDMODULES\necho $1\n"


@pytest.fixture
def modules_home(tmp_path):
    (init := tmp_path / "init").mkdir()
    for shell in ("sh", "bash"):
        (init / shell).write_text("module() { export LOADEDMODULES=$2; }\n")
    (init / "csh").write_text("alias module 'setenv LOADEDMODULES \\!:2'\n")
    return tmp_path


def run(directory, login, text, **variables):
    shell = shutil.which(login) or pytest.skip(f"{login} is not installed")
    (script := directory / "job").write_bytes(with_module_command(text.encode(), shell))
    script.chmod(0o700)
    variables |= {"PATH": os.defpath, "HOME": str(directory), "SHELL": shell}
    argv = [shell, "-c", f"exec {script} word"]
    return subprocess.run(argv, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("login", ["bash", "tcsh"])
@pytest.mark.parametrize(
    "first", ["", "#!/bin/bash -eu\n", "#!/bin/sh\n", "#!/bin/tcsh -f\n", "#!/usr/bin/env tcsh\n"]
)
def test_module_load_works(modules_home, login, first):
    if "tcsh" in first and not shutil.which("tcsh"):
        pytest.skip("tcsh is not installed")
    result = run(modules_home, login, first + USE, MODULESHOME=str(modules_home))
    assert (result.stdout, result.stderr) == ("gcc\nword\n", "")


@pytest.mark.parametrize(
    ("shell", "use"),
    [
        ("sh", ". ~/setup"),
        ("sh", "if module load gcc; then :; fi"),
        ("sh", "load() { module load gcc; }; load"),
        ("sh", "case a in a) module load gcc;; esac"),
        ("tcsh", "source ~/setup"),
    ],
)
def test_module_load_works_wherever_it_stands(modules_home, shell, use):
    path = shutil.which(shell) or pytest.skip(f"{shell} is not installed")
    (modules_home / "setup").write_text("module load gcc\n")
    text = f"#!{path}\n{use}\nprintenv LOADEDMODULES\n"
    assert run(modules_home, "bash", text, MODULESHOME=str(modules_home)).stdout == "gcc\n"


@pytest.mark.parametrize(("login", "said"), [("bash", "line 3: module:"), ("tcsh", "module: Com")])
def test_without_a_module_system_the_shell_complains_as_it_would(tmp_path, login, said):
    result = run(tmp_path, login, USE)
    assert (result.stdout, result.stderr.count("\n"), said in result.stderr) == ("word\n", 1, True)


def test_other_scripts_are_left_alone_and_none_is_changed_twice():
    again = with_module_command(USE.encode(), "/bin/tcsh")
    for script in (b"echo a module load\n", b"#!/usr/bin/julia\nmodule Mine\nend\n", again):
        assert with_module_command(script, "/bin/tcsh") == script
