"""Loads qsub's script, runs the site's submit filter on it, and reads its directives."""

import asyncio
import os.path
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from torsion.commands.framework.call import Call
from torsion.commands.framework.definition import Arguments, Option
from torsion.commands.framework.parser import MAX_OPTIONS
from torsion.commands.framework.threads import thread_of
from torsion.formats.torque.submission.choices import GivenOption
from torsion.formats.torque.submission.directives import read_directive
from torsion.formats.torque.submission.line_endings import ScriptError, runnable
from torsion.formats.torque.submission.script import DEFAULT_PREFIX, read_script, scan_script
from torsion.formats.torque.submission.torque_cfg import check_submit_filter, parse_torque_cfg
from torsion.formats.typography import unquoted
from torsion.model.cluster.pro_attributes import QSUB_DEFAULTS
from torsion.model.errors import Failure
from torsion.model.job.spec import MAX_SCRIPT_BYTES

_QUICK_BYTES = 8192
_USAGE_STATUS = 2
_TORQUES_FILTER = "/usr/local/sbin/torque_submitfilter"  # which Torque runs with no setting
_Reading = TypeVar("_Reading")


@dataclass
class Source:
    script: bytes = b""
    options: list[GivenOption] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def site_settings(call: Call) -> dict[str, str]:
    path = Path(call.home, "torque.cfg")
    try:
        data = path.read_bytes()
        check_submit_filter(data)
    except FileNotFoundError:
        data = b""
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}; tell the operator") from None
    except ValueError as error:
        raise Failure(f"cannot read {path}: {error}") from None
    usual = {"SUBMITFILTER": _TORQUES_FILTER} if os.path.exists(_TORQUES_FILTER) else {}
    return usual | parse_torque_cfg(data)


async def load_script(
    call: Call, arguments: Arguments, path: str | None, submit_filter: str, known: dict[str, Option]
) -> Source:
    """`path` is `-` for stdin, and None if the job has no script."""
    name = path if path and path != "-" else "script"
    saved = _bounded(await _read(call, path), name)
    prefix = arguments.value("-C")
    if prefix is None:
        prefix = (
            call.environment.get(b"PBS_DPREFIX", b"").decode(errors="replace") or DEFAULT_PREFIX
        )
    prefix = unquoted(prefix)
    try:
        if submit_filter:
            unfiltered = await parse_without_blocking(call, runnable, saved)
            saved = _bounded(await _filtered(call, submit_filter, arguments, unfiltered), name)
            await parse_without_blocking(
                call, lambda script: _check_filtered(unfiltered, script, prefix), saved
            )
            name = name if saved == unfiltered else f"{name} (after the submit filter)"
        return await parse_without_blocking(
            call, lambda script: _source(script, name, prefix, known), saved
        )
    except ScriptError as error:
        raise Failure(f"{name}{f' line {error.line}' if error.line else ''}: {error}") from None


async def parse_without_blocking(
    call: Call, read: Callable[[bytes], _Reading], script: bytes
) -> _Reading:
    if len(script) <= _QUICK_BYTES:
        return read(script)
    thread = thread_of(call.caller.uid)
    return await asyncio.get_running_loop().run_in_executor(thread, read, script)


async def _read(call: Call, path: str | None) -> bytes:
    if path is None:
        return b""
    if path == "-":
        if call.is_terminal(0) and call.is_terminal(2):
            await call.err("qsub: type the script, and end it with Ctrl-D\n")
        return await call.read_stdin(MAX_SCRIPT_BYTES + 1)
    try:
        return await call.read_file(path, MAX_SCRIPT_BYTES + 1)
    except OSError as error:
        raise Failure(f"script file '{path}' cannot be loaded - {error.strerror}") from None


def _bounded(script: bytes, name: str) -> bytes:
    if len(script) > MAX_SCRIPT_BYTES:
        advice = "keep its data in a file of its own"
        raise Failure(f"{name} is over the limit of {MAX_SCRIPT_BYTES >> 20} MB; {advice}")
    return script


async def _filtered(call: Call, program: str, arguments: Arguments, script: bytes) -> bytes:
    try:
        status, filtered = await call.run([program, *arguments.words], script)
    except OSError as error:
        problem = f"cannot run the submit filter {program}: {error.strerror}"
        raise Failure(f"{problem}; the operator names it in {call.home}/torque.cfg") from None
    if status:
        raise Failure(
            "Your job has been administratively rejected by the queueing system "
            f"({program} ended with status {status})"
        )
    if script.strip() and not filtered.strip():
        raise Failure(f"the submit filter {program} printed no script; tell the operator")
    return filtered


def _check_filtered(unfiltered: bytes, filtered: bytes, prefix: str) -> None:
    """A filter may translate another scheduler's lines, but adding its own does not do that."""
    with suppress(ScriptError):  # it is reported when the directives are read
        left = scan_script(filtered, prefix).foreign
        original = scan_script(unfiltered, prefix)
        if not (prefix and left and original.foreign) or original.asks:
            return
        raise Failure(f"script line {original.foreign.line}: {original.foreign.refusal(prefix)}")


def site_options(text: str, known: dict[str, Option]) -> list[GivenOption]:
    """Reads the server's default_qsub_arguments, as if they were the script's first directive."""
    try:
        options = _source(f"{DEFAULT_PREFIX} {text}\n".encode(), "", DEFAULT_PREFIX, known).options
    except (Failure, ScriptError) as error:
        cause = str(error).partition(": ")[2] or error
        raise Failure(f"the server's {QSUB_DEFAULTS}: {cause}; tell the operator") from None
    return [option._replace(where=f"the server's {QSUB_DEFAULTS}") for option in options]


def _source(saved: bytes, name: str, prefix: str, known: dict[str, Option]) -> Source:
    script = read_script(saved, prefix)
    source, warnings = Source(script.content), script.warnings
    takes_value = {flag: bool(option.value) for flag, option in known.items() if len(flag) == 2}
    for number, text in script.directives:
        where = f"{name} line {number}"
        try:
            directive = read_directive(text, takes_value)
        except ValueError as error:
            raise Failure(f"{where}: {error}", _USAGE_STATUS) from None
        warnings += ((number, warning) for warning in directive.warnings)
        for flag, value in directive.options:
            if known[flag].refused:
                raise Failure(
                    f"{where}: {flag} is not supported: {known[flag].help}", _USAGE_STATUS
                )
            if flag == "-C" and value != prefix:
                advice = "it sets the prefix of directives, so give it on qsub's command line"
                raise Failure(f"{where}: -C cannot be in a script; {advice}", _USAGE_STATUS)
            source.options.append(GivenOption(known[flag].flag, value, where))
    if len(source.options) > MAX_OPTIONS:
        raise ScriptError(f"directives may give at most {MAX_OPTIONS} options")
    source.warnings += (f"{name} line {number}: {text}" for number, text in sorted(warnings))
    return source
