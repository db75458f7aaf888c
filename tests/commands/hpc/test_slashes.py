import shlex
import subprocess

import pytest

from torsion.commands.framework.parser import UsageError, choose_verb, options_of, parse
from torsion.commands.framework.registry import all_commands
from torsion.commands.hpc.command_line import joined

JOB = """jobname projectname priority runtime numcores numnodes numsockets exclusive singlenode
    requestednodes nodegroup corespernode memorypernode jobenv jobtemplate holduntil progress
    progressmsg emailaddress notifyonstart notifyoncompletion faildependenttasks parentjobids
    validexitcodes failontaskfailure rununtilcanceled"""
TASK = """name type parametric depend workdir stdin stdout stderr env numcores numnodes numsockets
    requirednodes exclusive rerunnable runtime validexitcodes"""
ON_WINDOWS = {
    "job new": f"{JOB} jobfile",
    "job add": TASK,
    "job submit": f"{JOB} {TASK} id jobfile",
    "job view": "detailed history",
    "job list": "all user state jobname project submittime format",
    "job listtasks": "expand state format",
    "job cancel": "force graceful message",
    "job modify": f"{JOB} addexcludednodes removeexcludednodes clearexcludednodes",
    "task view": "detailed",
    "task cancel": "force message",
    "clusrun": """all nodes nodegroup nodestate exclude job task interleaved sorted outputdir
        workdir env stdin""",
}


def verb_of(line):
    name, *words = shlex.split(line)
    return choose_verb(all_commands()[name], words)


def parsed(line):
    return parse(*verb_of(line))


@pytest.mark.parametrize("verb", ON_WINDOWS)
def test_every_option_from_windows_is_known_by_name(verb):
    expected = {f"--{name}" for name in f"{ON_WINDOWS[verb]} scheduler".split()}
    assert expected <= set(options_of(verb_of(verb)[0]))


@pytest.mark.parametrize(
    "options",
    [
        "/parametric:0-9 /exclusive /workdir:C:/Apps",
        "/Parametric:0-9 /EXCLUSIVE:True /WorkDir=C:/Apps",
        "--parametric 0-9 --exclusive --workdir=C:/Apps",
        "--PARAMETRIC:0-9 —exclusive=yes --work-dir C:/Apps --",
    ],
)
def test_every_spelling_gives_the_same_arguments(options):
    arguments = parsed(f"job Submit {options} /bin/ls -l /name:mine")
    expected = ("--parametric", "0-9"), ("--exclusive", "true"), ("--workdir", "C:/Apps")
    assert arguments.options == expected
    assert arguments.operands == ("/bin/ls", "-l", "/name:mine")


def test_options_may_surround_the_job_but_end_at_the_command():
    arguments = parsed("job add /name:a 33 /exclusive:false -- /name x")
    assert arguments.operands == ("33", "/name", "x")
    assert (arguments.switch("--exclusive"), arguments.switch("--force")) == (False, None)
    assert parsed("clusrun '/reboot now'").operands == ("/reboot now",)


@pytest.mark.parametrize("line", ["job add /?", "job add 33 --help", "job help add", "job add -h"])
def test_a_verb_has_its_own_help(line):
    assert verb_of(line)[0].name == "job add"
    assert "--help" in parsed(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("job sumbit x", "there is no verb 'sumbit' (did you mean submit?)"),
        ("job clone 3", "'job clone' is not supported: "),
        ("job submit /parametrc:1-2 x", "invalid option /parametrc (did you mean /parametric?)"),
        ("job submit /app", "invalid option /app; if that is a program, put -- before it"),
        ("job submit /workdir /tmp x", "/workdir needs a value: /workdir:DIRECTORY"),
        ("job view 3 /detailed:maybe", "/detailed:maybe: write /detailed, or end it with true or"),
        ("job new /JobFile:a.xml", "/JobFile is not supported: "),
    ],
)
def test_a_wrong_word_is_named(line, message):
    with pytest.raises(UsageError) as raised:
        parsed(line)
    assert str(raised.value).startswith(message)


def test_several_words_reach_the_program_as_they_were_split():
    words = ["a b", "", "it's", "print(1)", ";", "*", "$(id)", "$1", "$X", "${X}y", "#"]
    line = joined(["printf", "%s\\n", *words])
    ran = subprocess.run(["/bin/bash", "-c", line], env={"X": "x"}, capture_output=True, text=True)
    assert ran.stdout.splitlines() == [*words[:-3], "x", "xy", "#"]
    assert joined(["asian_options", "1.0*"], sweep=True) == "asian_options 1.0*"
    assert joined(["sort a | uniq"]) == "sort a | uniq"
