import re
import shlex
import shutil
import subprocess

import pytest

from torsion.commands.framework.completion import completion
from torsion.commands.framework.manual import help_text, man_page
from torsion.commands.framework.parser import choose_verb, parse, spelled
from torsion.commands.framework.registry import all_commands

every_command = pytest.mark.parametrize(
    "command", all_commands().values(), ids=list(all_commands())
)
with_verbs = [each for command in all_commands().values() for each in (command, *command.verbs)]
every_verb = pytest.mark.parametrize("command", with_verbs, ids=[each.name for each in with_verbs])


def offered(line):
    """Returns the completions for a line, asking as bash does, which ends a word at a colon."""
    name, *_, previous, current = line.split()[:1] + re.split("[ :=]", line)
    show = 'printf "%s " "${COMPREPLY[@]}"'
    state = f"COMP_LINE={shlex.quote(line)} COMP_POINT={len(line)}"
    script = f'{completion(all_commands()[name])}\n{state}; _torsion_{name} "$@"; {show}'
    argv = ["bash", "-c", script, "bash", name, current, previous]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.split()


@every_verb
def test_help_names_every_flag_once_and_has_examples_that_parse(command):
    flags = [flag for option in command.options for flag in option.flags.split()]
    assert len(flags) == len(set(flags))
    named = re.split(r"[\s,:[]+", help_text(command))
    assert {spelled(command, flag) for flag in flags} <= set(named)
    assert command.examples
    for line, _ in command.examples:
        if line.startswith(command.name):
            name, *words = shlex.split(re.sub(r"\$\(.*?\)| [|<>&].*", "", line))
            parse(*choose_verb(all_commands()[name], words))


@every_command
def test_the_man_page_typesets_without_complaint(command):
    groff = shutil.which("groff") or pytest.skip("groff is not installed")
    argv = [groff, "-man", "-ww", "-Tascii", "-P-cbou"]
    page = subprocess.run(argv, input=man_page(command), capture_output=True, text=True, check=True)
    assert page.stderr == ""
    assert command.examples[0][0].split()[0] in page.stdout.partition("EXAMPLES")[2]


@every_verb
def test_completion_offers_the_flags_that_work(command):
    working = {flag for each in command.options if not each.refused for flag in each.flags.split()}
    assert set(offered(f"{command.name} -")) == working | {"--help", "--version"}


def test_completion_offers_an_options_choices():
    assert offered("qsub -j ") == ["oe", "eo", "n"]
    assert offered("qsig -s US") == ["USR1", "USR2"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("job li", ["list", "listtasks"]),
        ("job submit /par", ["/parametric:", "/parentjobids:"]),
        ("job cancel 33 /gr", ["/graceful"]),
        ("job list /STATE:F", ["Finished", "Failed"]),
        ("job list --format ", ["list", "table"]),
        ("clusrun --nodestate=of", ["offline"]),
        ("job submit /usr/bi", []),
    ],
)
def test_completion_knows_verbs_and_slashes(line, words):
    assert offered(line) == words


def test_a_man_page_describes_every_verb():
    page = man_page(all_commands()["job"])
    assert all(f'.SH "{verb.name.upper()}"' in page for verb in all_commands()["job"].verbs)
    assert "/parametric:" in page
