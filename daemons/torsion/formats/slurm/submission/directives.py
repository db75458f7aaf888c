"""Reads the #SBATCH lines of a script. They are found and repaired as qsub's #PBS lines are."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from torsion.formats.slurm.errors import BAD_OPTION_STATUS, SlurmError
from torsion.formats.torque.submission.line_endings import NotText, ScriptError
from torsion.formats.torque.submission.script import MAX_HEADER_BYTES, scan_script
from torsion.formats.typography import DASHES, DOUBLE_QUOTES, SINGLE_QUOTES

_PREFIX = "#SBATCH"
_NOT_A_SCRIPT = (
    "This does not look like a batch script.  The first\n"
    "line must start with #! followed by the path to an interpreter.\n"
    "For instance: #!/bin/sh"
)
_WORD = re.compile(
    r"""(?P<blank>\s+)|(?P<comment>#.*)|\\(?P<escaped>.?)"""
    r"""|"(?P<double>(?:\\.|[^"\\])*+)"|'(?P<single>[^']*+)'"""
    rf"""|(?<![^\s=])[{DOUBLE_QUOTES}](?P<curly>[^"{DOUBLE_QUOTES}]*+)["{DOUBLE_QUOTES}]"""
    rf"""|(?<![^\s=])[{SINGLE_QUOTES}](?P<curl>[^'{SINGLE_QUOTES}]*+)['{SINGLE_QUOTES}]"""
    r"""|(?P<open>["'])|(?P<plain>[^\s#\\"'=]+|=)"""
)
_TYPED_DASHES = re.compile(rf"(?:[{DASHES}][-{DASHES}]?|-[{DASHES}])(?=[A-Za-z])")
_SPACED_EQUALS = re.compile(
    rf"(?<!\S)([-{DASHES}]{{1,2}}[\w-]{{2,40}})(?:\s{{1,9}}=|=)\s*(?![-#\s])"
)
_PBS_DIRECTIVE = re.compile(rb"^#PBS[ \t]+-", re.MULTILINE)


class SbatchScript(NamedTuple):
    content: bytes  # what will run
    directives: list[tuple[str, list[str]]]  # where each one is, and its words
    warnings: list[str]
    is_for_qsub: bool  # it has #PBS lines and no #SBATCH line


def read_script(saved: bytes, name: str, long_options: Collection[str]) -> SbatchScript:
    """Raises SlurmError."""
    if not saved.strip():
        raise SlurmError(
            "Batch script contains only whitespace!" if saved else "Batch script is empty!"
        )
    try:
        script = scan_script(saved, _PREFIX)
    except NotText:
        raise SlurmError(_NOT_A_SCRIPT, f"to run the program {name}, use --wrap") from None
    except ScriptError as error:
        raise SlurmError(f"{name}{f' line {error.line}' if error.line else ''}: {error}") from None
    if not script.content.startswith(b"#!"):
        raise SlurmError(_NOT_A_SCRIPT)
    if script.foreign and not script.asks:
        line, scheduler, prefix = script.foreign
        cause = f"the script has no {_PREFIX} line, so what they ask for would be ignored"
        raise SlurmError(
            f"{name} line {line}: {prefix} lines are for {scheduler}",
            f"{cause}; write them as {_PREFIX} lines, or start them with ## to switch them off",
        )
    directives = []
    for number, text in script.directives:
        where = f"{name} line {number}"
        directives.append((where, [_plain(word, long_options) for word in _words(text, where)]))
    return SbatchScript(
        script.content,
        directives,
        [f"{name} line {number}: {text}" for number, text in script.warnings],
        not script.asks and bool(_PBS_DIRECTIVE.search(script.content, 0, MAX_HEADER_BYTES)),
    )


def _words(text: str, where: str) -> Iterator[str]:
    parts: list[str] = []
    for found in _WORD.finditer(_SPACED_EQUALS.sub(r"\1=", text) + " "):
        kind = found.lastgroup or ""
        if kind == "open":
            phrase = f"{where}: Unmatched `{found[0]}` in [{text.strip()[:200]}]"
            raise SlurmError(phrase, "close the quote")
        if kind not in ("blank", "comment"):
            parts.append(re.sub(r"\\(.)", r"\1", found[kind]) if kind == "double" else found[kind])
        elif parts:
            yield "".join(parts)
            parts.clear()


def _plain(word: str, long_options: Collection[str]) -> str:
    """A word processor turns the two hyphens of `--time` into one dash, and the one of `-t` too."""
    found = _TYPED_DASHES.match(word)
    if not found:
        return word
    name = word[found.end() :].partition("=")[0]
    is_long = len(name) > 1 and any(each.startswith(f"--{name}") for each in long_options)
    return ("--" if is_long else "-") + word[found.end() :]


def stray_word(where: str, word: str) -> SlurmError:
    cause = f"{where}: '{word[:60]}' is not an option; quote a value that has a blank"
    cause += ", and put # before a remark"
    if word.lower() in ("hetjob", "packjob", ":"):
        cause = f"{where}: heterogeneous jobs are not supported; submit each part as a job"
    phrase = f"Invalid directive found in batch script: {word[:60]}"
    return SlurmError(phrase, cause, BAD_OPTION_STATUS)
