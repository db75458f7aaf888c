"""Every command that a reason advises exists, and takes the options that the advice gives it.

tests/stories/test_recovering.py runs the advice for each kind of failure on a real cluster.
"""

import re
import shlex
from collections import defaultdict

import pytest

from torsion.admin.definitions import TORSION
from torsion.commands.framework.parser import choose_verb, parse
from torsion.commands.framework.registry import all_commands
from torsion.formats.reasons import WORDINGS

NOT_OUR_COMMANDS = ("systemctl", "-")  # The second is an option that is quoted alone.
ADVISED = sorted(
    {
        command.format_map(defaultdict(lambda: "7"))
        for wording in WORDINGS.values()
        for command in re.findall("`(.*?)`", " ".join(wording))
        if not command.startswith(NOT_OUR_COMMANDS)
    }
)


@pytest.mark.parametrize("advised", ADVISED)
def test_an_advised_command_is_understood(advised):
    name, *words = shlex.split(advised)
    command = TORSION if name == "torsion" else all_commands()[name]
    if command.verbs:
        command, words = choose_verb(command, words)
    # Some advice ends with an option, and leaves its value to the reader.
    assert parse(command, [*words, "7"]).words
