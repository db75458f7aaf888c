"""An MkDocs hook that adds a page to the manual for each command.

The pages come from the same definitions as --help and the man pages, so they cannot go out of date.
"""

import html
import re
from collections.abc import Iterator

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from torsion.admin.definitions import TORSION
from torsion.commands.framework import manual
from torsion.commands.framework.definition import Command
from torsion.commands.framework.registry import all_commands

_DIRECTORY = "reference/commands"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for command in (*all_commands().values(), TORSION, *TORSION.verbs):
        content = "\n\n".join(_describe(command, level=1)) + "\n"
        files.append(File.generated(config, f"{_DIRECTORY}/{_file_name(command)}", content=content))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Appends the lists of commands to the reference's index page."""
    if page.file.src_uri != f"{_DIRECTORY}/index.md":
        return markdown
    commands = sorted(all_commands().values(), key=lambda command: command.name)
    groups = {
        "Commands for users": [each for each in commands if each.section == 1],
        "Commands for operators": [each for each in commands if each.section != 1],
        "The torsion command": [TORSION, *TORSION.verbs],
    }
    sections = (f"## {title}\n\n{_links(group)}" for title, group in groups.items())
    return "\n\n".join([markdown, *sections])


def _describe(command: Command, level: int) -> Iterator[str]:
    """Yields the blocks of Markdown for a command, and for the verbs that share its page."""
    yield f"{'#' * level} {command.name}"
    yield f"`{command.name}`: {_escape(command.summary)}"
    yield f"```text\n{command.name} {manual.synopsis(command)}\n```"
    yield from map(_escape, manual.paragraphs(command))
    for header, entries in (
        ("Option", manual.option_entries(command)),
        ("Not supported", manual.unsupported_entries(command)),
    ):
        if entries:
            yield _table(header, [(_code(label), text) for label, text in entries])
    for line, effect in command.examples:
        yield f"**Example.** {_escape(effect)}\n\n```sh\n{line}\n```"
    if command.page_per_verb:
        yield _links(list(command.verbs))
    else:
        for verb in command.verbs:
            yield from _describe(verb, level + 1)


def _file_name(command: Command) -> str:
    return f"{manual.page_name(command)}.md"


def _links(commands: list[Command]) -> str:
    rows = [(f"[`{each.name}`]({_file_name(each)})", each.summary) for each in commands]
    return _table("Command", rows)


def _table(header: str, rows: list[tuple[str, str]]) -> str:
    lines = (f"| {term} | {_escape(text)} |" for term, text in rows)
    return "\n".join([f"| {header} | Description |", "|---|---|", *lines])


def _code(text: str) -> str:
    return f"`{text}`"


def _escape(text: str) -> str:
    """Help is plain text, in which only a pair of backticks is markup."""
    pieces = re.split(r"(`[^`]+`)", text)
    pieces[::2] = [
        re.sub(r"[\\`*_\[\]#|]", lambda match: f"&#{ord(match[0])};", html.escape(piece, False))
        for piece in pieces[::2]
    ]
    return "".join(pieces)
