from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torsion.commands.framework.definition import Command, Option
from torsion.commands.framework.parser import UsageError, parse

OPTIONS = (
    Option("-f", "full"),
    Option("-x --xml", "XML"),
    Option("-u --user", "whose", "USER"),
    Option("-D", "use a container", refused=True),
)
COMMAND = Command("demo", "", "", "", OPTIONS, (), run=None)


@pytest.mark.parametrize(
    "line",
    [
        "-f -x -u ana 1 2",
        "-fxuana 1 2",
        "1 -f --xml --user=ana 2",
        "–f —x 1 2 --user ana",
        "-fxu ana -- 1 2",
    ],
)
def test_every_spelling_gives_the_same_arguments(line):
    arguments = parse(COMMAND, line.split())
    assert arguments.options == (("-f", ""), ("-x", ""), ("-u", "ana"))
    assert arguments.operands == ("1", "2")


def test_a_programs_own_flags_are_left_to_it():
    assert parse(replace(COMMAND, options_first=True), ["-f", "ls", "-l"]).operands == ("ls", "-l")
    apart = parse(replace(COMMAND, dashes_apart=True), ["-", "--", "ls", "-l"])
    assert (apart.operands, apart.after_dashes) == (("-",), ("ls", "-l"))


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("-Y", "invalid option -Y; see --help"),
        ("-fY", "invalid option -Y in -fY; see --help"),
        ("--xlm", "invalid option --xlm (did you mean --xml?); see --help"),
        ("--xml=1", "--xml takes no value"),
        ("-u", "-u needs a value: -u USER"),
        ("-D", "-D is not supported: use a container"),
    ],
)
def test_a_wrong_flag_is_named(word, message):
    with pytest.raises(UsageError) as raised:
        parse(COMMAND, [word])
    assert str(raised.value) == message


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("-–=fxuD1 ", max_size=5)))
def test_no_words_crash_the_parser(words):
    with suppress(UsageError):
        assert {flag for flag, _ in parse(COMMAND, words).options} <= {"-f", "-x", "-u"}
