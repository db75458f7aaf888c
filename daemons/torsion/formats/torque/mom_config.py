"""Parses `mom_priv/config` and `pbs_environment`."""

import os
import re
import shlex
from collections.abc import Callable
from typing import Any

from torsion.model.errors import did_you_mean
from torsion.model.job.spec import Environment
from torsion.model.record import Record
from torsion.model.units import parse_count, parse_size

_SCP = ("scp", "-rpB", "-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=15")
_BOOLEANS = {"true": True, "t": True, "yes": True, "y": True, "on": True, "1": True}
_BOOLEANS |= {"false": False, "f": False, "no": False, "n": False, "off": False, "0": False}
# These options of Torque's are ignored, since the inventory or the design decides such matters.
_HARMLESS = (
    "pbsserver", "pbsclient", "clienthost", "restricted", "logevent", "loglevel", "log_keep_days",
    "log_file_max_size", "log_file_roll_depth", "log_directory", "check_poll_time", "timeout",
    "nospool_dir_list", "remote_reconfig", "mom_host", "jobstartblocktime", "enablemomrestart",
    "xauthpath", "thread_unlink_calls", "reduce_prolog_checks", "attempt_to_make_dir",
    "exec_with_exec",
)  # fmt: skip
# These options of Torque's would change where jobs run or what they get. Each has a pattern for
# the values that ask for what Torsion does anyway, and advice for any other value.
_UNSUPPORTED = {
    **dict.fromkeys(("ideal_load", "max_load"), ("", "test the load in $node_check_script")),
    **dict.fromkeys(("cputmult", "wallmult"), (r"1(\.0*)?", "times are counted as they pass")),
    "cuda_visible_devices": ("true|t|yes|y|on|1", "every job is told its own GPUs"),
}


class CopyRule(Record, frozen=True):
    hosts: str  # a name, which may hold `*`
    there: str
    here: str


class CheckTimes(Record, frozen=True):
    every: int = 1  # status updates; 0 for never
    job_start: bool = False
    job_end: bool = False


class MomConfig(Record, frozen=True):
    """Each field is the option of that name."""

    usecp: tuple[CopyRule, ...] = ()
    shared_dir: tuple[str, ...] = ()
    check_account: tuple[str, ...] = ()
    sssd_domain: tuple[str, ...] = ()
    command_dir: str = ""
    local_nodes: str = ""
    tmpdir: str = ""
    rcpcmd: tuple[str, ...] = _SCP
    spool_as_final_name: bool = False
    min_free_space: int = 16 << 20
    node_check_script: str = ""
    node_check_interval: CheckTimes = CheckTimes()
    status_update_time: int = 45
    down_on_error: bool = True
    prologalarm: int = 300
    ignwalltime: bool = False
    igncput: bool = False
    ignmem: bool = False
    ignvmem: bool = False
    assume_gpus: bool = False
    hardware_root: str = "/"
    limits_file: str = "/etc/security/limits.conf"
    source_login_batch: bool = True
    source_login_interactive: bool = True
    job_output_file_umask: int | None = 0o077  # None for the job's own
    nodefile_suffix: str = ""
    resources: dict[str, str] = {}  # lines without a `$`, which pbsnodes shows
    warnings: tuple[str, ...] = ()


def _path(text: str) -> str:
    if not text.startswith("/"):
        raise ValueError("give a path that starts with /")
    return os.path.normpath(text)


def _boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError("write true or false")
    return _BOOLEANS[text.lower()]


def _word(text: str) -> str:
    if len(text.split()) != 1:
        raise ValueError("give one word")
    return text


def _copy_rule(text: str) -> CopyRule:
    if not (rule := re.fullmatch(r"([^\s:]+)\s*:\s*(/.*?)\s+(/.*)", text)):
        raise ValueError("write HOST:/its/directory /this/node's/directory, as in *:/home /home")
    return CopyRule(rule[1].lower(), _path(rule[2]), _path(rule[3]))


def _check_times(text: str) -> CheckTimes:
    words = set(text.lower().replace(",", " ").split())
    counts = [parse_count(word) for word in words - {"jobstart", "jobend"}]
    if len(counts) > 1:
        raise ValueError("write N, jobstart, jobend, or several of them")
    return CheckTimes(sum(counts), "jobstart" in words, "jobend" in words)


def _umask(text: str) -> int | None:
    if text.lower() == "userdefault":
        return None
    if not re.fullmatch("0?[0-7]{1,3}", text):
        raise ValueError("write an octal mask such as 027, or userdefault")
    return int(text, 8)


_LISTS = ("usecp", "shared_dir", "check_account", "sssd_domain")
_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("shared_dir", "command_dir", "local_nodes"), _path),
    **dict.fromkeys(("tmpdir", "node_check_script", "hardware_root", "limits_file"), _path),
    **dict.fromkeys(("ignwalltime", "igncput", "ignmem", "ignvmem", "down_on_error"), _boolean),
    **dict.fromkeys(("source_login_batch", "source_login_interactive"), _boolean),
    **dict.fromkeys(("status_update_time", "prologalarm"), lambda text: parse_count(text, 1)),
    **dict.fromkeys(("check_account", "sssd_domain", "nodefile_suffix"), _word),
    **dict.fromkeys(("spool_as_final_name", "assume_gpus"), _boolean),
    "usecp": _copy_rule,
    "rcpcmd": lambda text: tuple(shlex.split(text)),
    "min_free_space": parse_size,
    "node_check_interval": _check_times,
    "job_output_file_umask": _umask,
}
# A path that ends one of these may hold anything, ` #` too.
_VERBATIM = ("command_dir", "local_nodes")


def _lines(data: bytes, source: str) -> list[tuple[str, str]]:
    """Returns the lines that are not blank or comments, each after its `file:line`."""
    try:
        lines = data.decode("utf-8-sig").replace("\xa0", " ").splitlines()
        if b"\0" in data:
            raise UnicodeError
    except UnicodeError:
        raise ValueError(f"{source} is not UTF-8 text; save it as that") from None
    numbered = ((f"{source}:{number}", line.strip()) for number, line in enumerate(lines, 1))
    return [(place, line) for place, line in numbered if line and not line.startswith("#")]


def parse_mom_config(data: bytes, source: str) -> MomConfig:
    """Raises ValueError, naming the line."""
    fields: dict[str, Any] = {"resources": {}, "warnings": ()}
    for place, line in _lines(data, source):
        typed, *rest = line.split(None, 1)
        name, value = typed.lower().removeprefix("$"), "".join(rest)
        if name not in _VERBATIM:
            value = re.sub(r"(^|\s+)#.*", "", value)
        if name in _READERS:
            try:
                if not value:
                    raise ValueError("it needs a value")
                read = _READERS[name](value)
            except ValueError as error:
                raise ValueError(f"{place}: ${name} {value}: {error}") from None
            fields[name] = (*fields.get(name, ()), read) if name in _LISTS else read
        elif name in _HARMLESS:
            continue
        elif name in _UNSUPPORTED:
            accepted, way_out = _UNSUPPORTED[name]
            if not re.fullmatch(accepted, value.lower()):
                fields["warnings"] += (f"{place}: ${name} {value} is not supported; {way_out}",)
        elif typed.startswith("$"):
            warning = f"{place}: {typed} has no effect{did_you_mean(name, _READERS)}"
            fields["warnings"] += (warning,)
        elif value.startswith("!"):
            fields["warnings"] += (f"{place}: a resource from a command has no effect",)
        else:
            fields["resources"][name] = value
    return MomConfig(**fields)


def parse_environment(data: bytes, source: str) -> Environment:
    """A name alone takes the daemon's value, as in Torque. Raises ValueError."""
    variables = {}
    for place, line in _lines(data, source):
        name, equals, value = (part.strip() for part in line.partition("="))
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError(f"{place}: '{name}' is not a variable's name; write NAME=value")
        if equals or name in os.environ:
            variables[name.encode()] = os.fsencode(value if equals else os.environ[name])
    return variables
