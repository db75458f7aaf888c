"""The built manual shows each command as its definition describes it."""

import html
import json
import re
import subprocess
import sys

import pytest

from tests.support.paths import CHECKOUT
from torsion.admin.definitions import TORSION
from torsion.commands.framework import manual
from torsion.commands.framework.registry import all_commands

WITH_A_PAGE = (*all_commands().values(), TORSION, *TORSION.verbs)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    build = [sys.executable, "-m", "mkdocs", "build", "--quiet", "--site-dir", directory]
    subprocess.run(build, cwd=CHECKOUT, check=True)
    return directory


def plain(text):
    return " ".join(text.replace("`", "").split())


def shown_text(page):
    return plain(html.unescape(re.sub(r"<[^>]*>", "", page.read_text())))


def help_texts(command):
    yield from manual.paragraphs(command)
    for entries in (manual.option_entries(command), manual.unsupported_entries(command)):
        yield from (text for entry in entries for text in entry)
    yield from (text for example in command.examples for text in example)


def test_no_word_of_a_commands_help_is_lost_or_taken_for_markup(site):
    missing = []
    for command in WITH_A_PAGE:
        shown = shown_text(site / f"reference/commands/{manual.page_name(command)}.html")
        for each in [command] if command.page_per_verb else command.with_verbs():
            missing += [(each.name, text) for text in help_texts(each) if plain(text) not in shown]
    assert missing == []


def test_every_command_is_in_the_index_and_can_be_searched_for(site):
    pages = {f"{manual.page_name(command)}.html" for command in WITH_A_PAGE}
    index = (site / "reference/commands/index.html").read_text()
    assert pages <= set(re.findall(r'href="([^"]*)"', index))
    searched = json.loads((site / "search/search_index.json").read_text())["docs"]
    assert pages <= {entry["location"].removeprefix("reference/commands/") for entry in searched}
