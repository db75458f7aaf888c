"""The page on the differences from Torque keeps up with what the code refuses or ignores."""

import re

import pytest

from tests.support.paths import CHECKOUT
from torsion.commands.framework.registry import all_commands
from torsion.model.resources.resource_names import EXTENSIONS, HINTS, UNSUPPORTED

PAGE = (CHECKOUT / "docs/reference/from-torque.md").read_text()


def row(label):
    """Returns the first table row with this label under "Not supported"."""
    found = re.search(rf"^\| {label} \| (.*) \|$", PAGE.partition("## Not supported")[2], re.M)
    return found[1] if found else ""


@pytest.mark.parametrize(
    "name",
    ["qsub", "qalter", "qdel", "qstat", "qselect", "pbsnodes", "momctl", "tracejob", "setres"],
)
def test_the_flags_that_are_refused_are_those_listed(name):
    refused = {option.flag for option in all_commands()[name].options if option.refused}
    assert set(re.findall(r"`(-\w)`", row(f"`{name}`").partition(";")[0])) == refused


@pytest.mark.parametrize(
    ("heading", "names"),
    [
        ("## Requests for Moab, Maui and Cray", EXTENSIONS),
        ("### Refused resources", UNSUPPORTED),
        ("### Accepted with no effect", HINTS),
    ],
    ids=["honoured", "refused", "harmless"],
)
def test_each_of_moabs_resources_is_listed_under_what_becomes_of_it(heading, names):
    section = PAGE.partition(f"{heading}\n")[2].partition("\n#")[0]
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", section, re.M))
    assert set(re.findall(r"`(\w+)", first_cells)) & {*EXTENSIONS, *UNSUPPORTED, *HINTS} == {*names}
