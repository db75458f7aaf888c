"""The command line of `torsion`, and the help, man pages and completion that describe it."""

import inspect
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from torsion import __version__
from torsion.admin import cli
from torsion.admin.controller.install_commands import install_all
from torsion.admin.definitions import TORSION
from torsion.commands.framework.completion import completion
from torsion.commands.framework.manual import man_pages
from torsion.commands.framework.parser import check_usage, choose_verb, parse

VERBS = list(TORSION.with_verbs())
every_verb = pytest.mark.parametrize("verb", VERBS, ids=[each.name for each in VERBS])


@pytest.fixture
def torsion(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORSION_SOCKET", str(tmp_path / "absent"))

    def run(line):
        monkeypatch.setattr(sys, "argv", shlex.split(line))
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return run


def parsed(line):
    verb, words = choose_verb(TORSION, shlex.split(line)[1:])
    check_usage(verb, arguments := parse(verb, words))
    return arguments


@every_verb
def test_each_verb_has_help_and_examples_that_parse(torsion, verb):
    status, out, _ = torsion(f"{verb.name} --help")
    assert (status, out) == torsion(f"{verb.name} -h")[:2]
    assert (status, out.startswith(f"usage: {verb.name} ")) == (0, True)
    assert "--facts" not in out
    assert verb.examples
    for line, _ in verb.examples:
        parsed(re.sub(r'^eval "\$\((.*)\)"$', r"\1", line))


@every_verb
def test_each_verb_has_either_code_or_further_verbs(verb):
    assert bool(verb.entry_point) != bool(verb.verbs)
    if verb.entry_point:
        assert len(inspect.signature(pkgutil.resolve_name(verb.entry_point)).parameters) == 1


def test_without_a_verb_it_lists_them_and_it_knows_its_version(torsion):
    assert torsion("torsion") == torsion("torsion --help")
    assert torsion("torsion --version") == (0, f"torsion {__version__}\n", "")


def test_options_may_follow_operands_and_take_their_values_in_any_usual_way():
    arguments = parsed("torsion run n1 --inventory=a -i b -ic --forks 3 -- ls -l -- --help")
    assert arguments.options == (("-i", "a"), ("-i", "b"), ("-i", "c"), ("-f", "3"))
    assert (arguments.operands, arguments.after_dashes) == (("n1",), ("ls", "-l", "--", "--help"))
    assert parsed("torsion report --json -- --odd-name").operands == ("--odd-name",)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("torsion docter", "torsion: there is no verb 'docter' (did you mean doctor?)"),
        ("torsion local", "torsion local: begin with a verb: up, env, status, down"),
        ("torsion why", "torsion why: give JOB"),
        ("torsion why 1 2", "unexpected operand '2'"),
        ("torsion local down now", "unexpected operand 'now'"),
        ("torsion run all --", "give COMMAND"),
        ("torsion run a b -- true", "give one word for the hosts"),
        ("torsion run all -f 0 -- true", "-f: '0' is not a number above 0"),
        ("torsion import --qmgr dump", "give --qmgr DUMP --nodes FILE --server HOST"),
        ("torsion report --csv --json", "--csv and --json exclude one another"),
        ("torsion report --format xml", "--format: 'xml' is not one of table, csv, json"),
        ("torsion doctor --here --inventory x", "-i and --here exclude one another"),
        ("torsion test --ofline", "did you mean --offline?"),
        ("torsion local up --dir c --np 0", "--np: '0' is not a number from 1 to"),
        ("torsion token create --days", "--days needs a value"),
    ],
)
def test_a_usage_error_is_one_line_with_status_2_and_does_nothing(torsion, tmp_path, line, cause):
    status, out, err = torsion(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert not list(tmp_path.iterdir())


def test_every_man_page_typesets_without_complaint():
    groff = shutil.which("groff") or pytest.skip("groff is not installed")
    argv = [groff, "-man", "-ww", "-Tascii", "-P-cbou"]
    for name, page in man_pages(TORSION):
        done = subprocess.run(argv, input=page, capture_output=True, text=True, check=True)
        assert done.stderr == "", name


def test_man_finds_a_verbs_page(tmp_path):
    man = shutil.which("man") or pytest.skip("man is not installed")
    install_all(tmp_path / "bin", tmp_path / "share")

    def page(name):
        return subprocess.check_output([man, "-M", tmp_path / "share/man", name], text=True)

    assert "torsion-why(1)" in page("torsion")
    assert "torsion why '42[7]'" in page("torsion-why")
    assert "TORSION LOCAL UP" in page("torsion-local")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("torsion r", ["report", "rollout", "run"]),
        ("torsion run", ["run"]),
        ("/opt/bin/torsion  local  ", ["up", "env", "status", "down"]),
        ("torsion local up --n", ["--nodes", "--np", "--no-libtorque"]),
        ("torsion local down --n", []),
        ("torsion report --days 3 --format ", ["table", "csv", "json"]),
        ("torsion doctor --f", []),
    ],
)
def test_completion_offers_verbs_flags_and_choices(line, words):
    *_, previous, current = re.split(" +", line)
    state = f"COMP_LINE={shlex.quote(line)} COMP_POINT={len(line)}"
    script = f'{completion(TORSION)}\n{state}; _torsion_torsion "$@"; echo "${{COMPREPLY[@]}}"'
    argv = ["bash", "-c", script, "bash", "torsion", current, previous]
    assert subprocess.check_output(argv, text=True).split() == words
