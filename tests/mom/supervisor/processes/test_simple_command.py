"""A line that is spawned without bash does what it does under bash, which these tests run too."""

import os
import shutil
import subprocess
from unittest.mock import patch

import pytest

from torsion.model.job.task_definition import TASK_SHELL
from torsion.mom.supervisor.processes import simple_command
from torsion.mom.supervisor.processes.execution import BatchCommand, spawn_batch

PROGRAMS = {
    "show": "#!/bin/sh\nprintf '<%s>' \"$@\"; cat; echo said >&2; exit 3\n",
    "raise": "#!/bin/sh\nulimit -c 0; kill -$1 $$\n",
    "bare": "echo no interpreter is named\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Returns whether bash was left out, and the exit code and files. Each run starts afresh."""
    work, programs = tmp_path / "work", tmp_path / "bin"
    programs.mkdir()
    for name, text in PROGRAMS.items():
        (programs / name).write_text(text)
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", os.environ["PATH"])  # spawn_batch changes it

    def run(line, variables=None, with_bash=False):
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        monkeypatch.chdir(work)
        (work / "old").write_text("old\n")
        variables = {b"PATH": b"%b:/usr/bin:/bin" % bytes(programs), **(variables or {})}
        batch = BatchCommand(TASK_SHELL[0], (*TASK_SHELL, "-c", line), b"", variables)
        with open(os.devnull) as stdin, open("stdout", "w") as out, open("stderr", "w") as err:
            stdio = stdin.fileno(), out.fileno(), err.fileno()
            with patch.object(simple_command, "spawn_batch", wraps=spawn_batch) as spawns:
                pid = (spawns if with_bash else simple_command.spawn)(batch, stdio)
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        files = {path.name: sorted(path.read_text().splitlines()) for path in work.iterdir()}
        return spawns.call_args.args[0] is not batch, code, files

    return run


@pytest.mark.parametrize(
    "line",
    [
        "show",
        "  show a  +%s.%N --b=1,2 c:d@e ",
        """show '' "" 'a b'"c 'd'"e '"$x" > * \\' 'é\n'""",
        "'sh'ow 2",
        "../bin/show",
        "env",
        "/usr/bin/env",
        "setsid --wait show",
        "raise SEGV",
        "raise KILL",
    ],
)
def test_a_simple_line_needs_no_bash_to_do_the_same(run, line):
    assert run(line) == (True, *run(line, with_bash=True)[1:])


@pytest.mark.parametrize(
    "line",
    [
        *("", "# show", "A=1 show", "%1", "time show", "echo a", "'cd' /", "show; show", "show &"),
        *("show $A", 'show "$A"', "show `id`", "show o*", "show ol?", "show {a,b}", "show ~"),
        *("show a\\ b", "show #a", "show | cat", "show\nshow", "show 'a", "show ("),
        *("show >new", "show <old", "show 2>&1", ">new", "-x", "+x", "''"),
    ],
)
def test_any_other_line_is_left_to_bash(line):
    assert simple_command.words_of(line) is None


def test_every_builtin_and_keyword_is_left_to_bash():
    names = subprocess.check_output([*TASK_SHELL, "-c", "compgen -bk"], text=True).split()
    assert [name for name in names if simple_command.words_of(name)] == []


@pytest.mark.parametrize("line", ["missing", "bare", "./old", "/tmp"])
def test_bash_takes_over_a_line_that_fails_to_start(run, line):
    assert run(line) == run(line, with_bash=True)


def test_the_environment_is_the_one_that_bash_would_pass_on(run):
    own = subprocess.check_output([*TASK_SHELL, "-c", "compgen -v"], text=True, env={}).split()
    others = ["OLDPWD", "PS1", "PS2", "PS3", "ENV", "CDPATH", "FUNCNAME", "OPTARG", "LINES", "a.b"]
    for name in {*own, *others} - {"PATH"}:
        for value in (b"7", b"/", b"/proc/self/cwd"):
            variables = {name.encode(): value}
            is_simple, *outcome = run("env", variables)
            if is_simple:
                assert outcome == list(run("env", variables, with_bash=True)[1:]), variables


def test_a_function_or_a_startup_file_in_the_environment_still_applies(run):
    assert run("show", {b"BASH_FUNC_show%%": b"() { return 9; }"})[:2] == (False, 9)
    assert run("show", {b"BASH_ENV": b"../bin/show"})[:2] == (False, 3)
