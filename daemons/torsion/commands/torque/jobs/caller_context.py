"""Reads the options of qsub and qalter that depend on the caller's directory and environment."""

import os.path
import re

from torsion.commands.framework.call import Call
from torsion.formats.torque.submission.choices import (
    BadOption,
    GivenOption,
    SubmitOptions,
    parsing_option,
)
from torsion.formats.torque.submission.values import parse_text
from torsion.model.errors import Failure
from torsion.model.job.spec import MAX_ENVIRONMENT_BYTES, Environment

BAD_CONTEXT_STATUS = 3
_HOST_PREFIX = re.compile(r"[A-Za-z0-9][\w.-]*:", re.ASCII)
_LEADING_VARIABLE = re.compile(r"~(?=/|$)|\$(\w+)|\$\{(\w+)\}", re.ASCII)
_COPIED = (b"HOME", b"LANG", b"LOGNAME", b"MAIL", b"PATH", b"SHELL", b"TZ")
# MPI libraries and other programs choose their launcher by these.
_SLURMS = (b"SLURM_", b"SLURMD_")
# When a job submits with -V, these describe that job and would mislead the new one.
_OF_THE_RUNNING_JOB = re.compile(
    rb"PBS_(?:O_\w+|ARRAY\w+|JOB\w+|N[PU]\w*|\w+FILE|\w+NUM|ENVIRONMENT|MOMPORT|QUEUE|WALLTIME)"
    rb"|CUDA_VISIBLE_DEVICES|NCPUS|HOSTNAME|(?:OMPI|PRTE)_MCA_\w+_default_hostfile"
)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _expanded(call: Call, path: str, workdir: str) -> str:
    """A path that starts with ~ or a variable can be made absolute only once that is known."""
    found = _LEADING_VARIABLE.match(path)
    if not found:
        return path
    name = found[1] or found[2] or "HOME"
    if name == "PBS_O_WORKDIR":
        return workdir + path[found.end() :]
    value = b"" if name.startswith("PBS_") else call.environment.get(name.encode(), b"")
    return value.decode(errors="surrogateescape") + path[found.end() :] if value else path


async def directory(call: Call, given: GivenOption) -> str:
    """Returns the real path of the directory that an option names. Raises BadOption."""
    path = _expanded(call, given.value, call.directory)
    path = re.sub(r"\$(?:USER\b|\{USER\})", lambda _: call.caller.user, path)
    found = await call.resolve_directory(path)
    if found is None:
        raise BadOption(given, "there is no such directory")
    return found


async def stream_paths(
    call: Call, choices: SubmitOptions, base: str, workdir: str
) -> dict[str, str]:
    """Returns JobSpec's fields for -o and -e, relative to `base`. Raises BadOption."""
    paths = {}
    for flag, field in (("-o", "output_path"), ("-e", "error_path")):
        if given := choices.last.get(flag):
            with parsing_option(given) as text:
                if not parse_text(text):
                    raise ValueError("give a path; /dev/null discards the stream")
            path = _expanded(call, text, workdir)
            local = not _HOST_PREFIX.match(path)
            paths[field] = await _local_path(call, choices, given, path, base) if local else path
    return paths


async def _local_path(
    call: Call, choices: SubmitOptions, given: GivenOption, path: str, base: str
) -> str:
    path = re.sub(r"/(?:\./)+", "/", os.path.join(base, path))
    if path == "/dev/null":
        return path
    if not path.endswith("/") and (found := await call.resolve_directory(path)):
        return f"{found.rstrip('/')}/"
    parent = os.path.dirname(path)
    if parent != base and "$" not in parent and not await call.resolve_directory(parent):
        choices.warn(given, f"there is no directory {parent}; the job must make it before it ends")
    return path


def chosen_variables(call: Call, choices: SubmitOptions) -> Environment:
    """Returns the environment variables that -v sets."""
    variables = {}
    for name, (text, given) in choices.variables.items():
        value = call.environment.get(name.encode()) if text is None else _encoded(text)
        if value is None:
            # In BANDS=red,blue the last word is the rest of a value, and must not be dropped.
            if name in choices.after_comma and not name.isupper():
                raise BadOption(
                    given,
                    f"you have no variable {name}; to keep a comma in a value, write NAME='a,b', "
                    "and list a variable that may be unset before any NAME=VALUE",
                )
            choices.warn(given, f"-v {name} is unset in the job, since you have no such variable")
        elif b"\0" in value:
            raise BadOption(given, "a variable cannot hold a NUL character")
        else:
            variables[name.encode()] = value
    return variables


def job_environment(call: Call, choices: SubmitOptions, workdir: str, init_dir: str) -> Environment:
    own = call.environment
    variables = {b"PBS_O_" + name: own[name] for name in _COPIED if name in own}
    origin = {
        "WORKDIR": workdir,
        "INITDIR": init_dir,
        "HOST": call.host,
        "SERVER": call.server_name,
    }
    variables |= {
        _encoded(f"PBS_O_{name}"): _encoded(value) for name, value in origin.items() if value
    }
    if "-V" in choices.last:
        inside_job = own.get(b"PBS_JOBID") or own.get(b"SLURM_JOB_ID")
        for name, value in own.items():
            scratch = name == b"TMPDIR" and inside_job and inside_job in value
            misleads = name.startswith(_SLURMS) or scratch
            if not (inside_job and _OF_THE_RUNNING_JOB.fullmatch(name)) and not misleads:
                variables.setdefault(name, value)
    variables |= chosen_variables(call, choices)
    size = sum(len(name) + len(value) + 2 for name, value in variables.items())
    if size > MAX_ENVIRONMENT_BYTES:
        largest = max(variables, key=lambda name: len(variables[name])).decode(errors="replace")
        raise Failure(
            f"the job's variables take {size} bytes and the limit is {MAX_ENVIRONMENT_BYTES}; "
            f"the largest is {largest}",
            BAD_CONTEXT_STATUS,
        )
    return variables
