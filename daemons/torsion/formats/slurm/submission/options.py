"""The values of the options that describe a job, which sbatch, salloc and srun have in common.

`Options` holds each by its long name, without the dashes, and in a normal form: times in minutes,
sizes in megabytes, and a switch as an empty text.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from torsion.formats.slurm import hostlists, values
from torsion.formats.slurm.errors import BAD_OPTION_STATUS, SlurmError
from torsion.formats.typography import plain_punctuation

Options = dict[str, str]

MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
LIMITS = ("AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK")
MAIL_TYPES = (
    "INVALID_DEPEND", "BEGIN", "END", "FAIL", "REQUEUE", "STAGE_OUT", "TIME_LIMIT",
    "TIME_LIMIT_90", "TIME_LIMIT_80", "TIME_LIMIT_50", "ARRAY_TASKS",
)  # fmt: skip
GPU_BINDING = (
    r"(?:verbose,)?(?:none|closest|(?:per_task|single):[1-9][0-9]{0,3})",
    "write none, closest, per_task:GPUS or single:TASKS",
)
_COUNTS = (
    "cpus-per-gpu", "cpus-per-task", "mincpus", "ntasks", "ntasks-per-core", "ntasks-per-gpu",
    "ntasks-per-node", "threads-per-core",
)  # fmt: skip
_COMPUTED_WITH = frozenset(
    (*_COUNTS, *MEMORY, "gpus", "gpus-per-node", "gpus-per-task", "nice", "nodes", "time-min")
)
_LONGEST_VALUE = 300
_METHOD = r"\*|block|cyclic|fcyclic"
_DISTRIBUTION = rf"(?:(?:{_METHOD}|arbitrary)(?::(?:{_METHOD})){{0,2}}|plane=[1-9][0-9]{{0,8}})"
_GPUS = r"(?:[A-Za-z0-9][\w.-]*:)?[0-9]{1,9}"
_SYNONYMS = {"START": "BEGIN", "ABORT": "FAIL", "FAILED": "FAIL"}
_OPPOSITES = {"requeue": "no-requeue", "no-requeue": "requeue"}
_OPPOSITES |= {"exclusive": "oversubscribe", "oversubscribe": "exclusive"}
# Each option with the variable that sets it, after the command's own prefix.
_VARIABLES = {
    **{
        name: name.upper().replace("-", "_")
        for name in (
            "account", "clusters", "constraint", "cpus-per-gpu", "distribution", "error",
            "exclusive", "export", "get-user-env", "gpu-bind", "gpus", "gpus-per-node",
            "gpus-per-task", "gres", "gres-flags", "hint", "ignore-pbs", "input", "job-name",
            "mem-per-cpu", "mem-per-gpu", "no-kill", "no-requeue", "open-mode", "output",
            "overcommit", "partition", "qos", "requeue", "reservation", "signal",
            "threads-per-core", "use-min-nodes", "wait", "wait-all-nodes", "wckey",
            "acctg-freq", "batch", "container", "core-spec", "delay-boot", "gpu-freq", "network",
            "power", "profile", "spread-job", "thread-spec",
        )
    },
    "array": "ARRAY_INX",
    "mem": "MEM_PER_NODE",
    "time": "TIMELIMIT",
    "switches": "REQ_SWITCH",
}  # fmt: skip
_SWITCHES = (
    "ignore-pbs", "no-requeue", "overcommit", "requeue", "spread-job", "use-min-nodes", "wait",
)  # fmt: skip


class Given(NamedTuple):
    name: str  # the long name, without its dashes
    value: str
    where: str = ""  # such as `job.sh line 3`; empty for the command line

    @property
    def shown(self) -> str:
        option = f"--{self.name}={self.value[:60]}" if self.value else f"--{self.name}"
        return f"{self.where}: {option}" if self.where else option


def from_variables(environment: Mapping[bytes, bytes], prefix: str) -> Iterator[Given]:
    """Yields the options that variables such as SBATCH_PARTITION give."""
    start = f"{prefix}_".encode()
    if not (own := {name: value for name, value in environment.items() if name.startswith(start)}):
        return
    for name, suffix in _VARIABLES.items():
        if (value := own.get(start + suffix.encode())) is not None:
            text, variable = value.decode(errors="surrogateescape"), f"{prefix}_{suffix}"
            if name in (*_SWITCHES, "exclusive", "no-kill", "get-user-env"):
                if re.fullmatch("(?i)|yes|0*[1-9][0-9]*|exclusive|user|mcs", text):
                    yield Given(name, "", variable)
            elif text:
                yield Given(name, text, variable)


def read(*sources: Iterable[Given]) -> Options:
    """A later source wins over an earlier one. Raises SlurmError."""
    options: Options = {}
    for source in sources:
        own: Options = {}
        for given in source:
            options.pop(_OPPOSITES.get(given.name, ""), None)
            own.pop(_OPPOSITES.get(given.name, ""), None)
            if given.name == "mail-type" and (earlier := (options | own).get(given.name)):
                given = given._replace(value=f"{earlier},{given.value}")  # These add up.
            own[given.name] = _normal(given)
        if sum(name in own for name in MEMORY) > 1:
            phrase = "--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive."
            raise SlurmError(phrase, "keep one of them")
        if any(name in own for name in MEMORY):
            options = {name: value for name, value in options.items() if name not in MEMORY}
        options |= own
    return options


def stored(options: Options) -> Options:
    """Leaves out what is not in normal form, since any program may have sent a job's options."""
    return {
        name: value
        for name, value in options.items()
        if name not in _COMPUTED_WITH or (len(value) <= _LONGEST_VALUE and _is_normal(name, value))
    }


@lru_cache(maxsize=1024)
def _is_normal(name: str, value: str) -> bool:
    try:
        return _PARSERS[name](value) == value
    except ValueError:
        return False


def _normal(given: Given) -> str:
    parse = _PARSERS.get(given.name)
    try:
        return parse(plain_punctuation(given.value).strip()) if parse else given.value
    except ValueError as error:
        advice = str(error)
        if "$" in given.value and " line " in given.where:
            advice = "directives are not expanded by a shell; give it on the command line"
        raise _invalid(given, f"{given.shown}: {advice}") from None


def _invalid(given: Given, cause: str) -> SlurmError:
    name, value = given.name, given.value[:60]
    if name in _COUNTS:
        return SlurmError(f'Invalid numeric value "{value}" for --{name}.', cause)
    if name == "nodes" and value.strip("0"):
        return SlurmError(f'"{value}" is not a valid node count', cause, BAD_OPTION_STATUS)
    phrases = {
        "nodes": "Batch job submission failed: Node count specification invalid",
        "array": "Batch job submission failed: Invalid job array specification",
        "hint": f'unrecognized --hint argument "{value}", see --hint=help',
        "propagate": f"--propagate={value} is not valid.",
        **dict.fromkeys(
            ("gres", "gpus", "gpus-per-node", "gpus-per-task"),
            "Invalid generic resource (gres) specification",
        ),
    }
    if name in phrases:
        return SlurmError(phrases[name], cause)
    return SlurmError(f"Invalid --{name} specification", cause, BAD_OPTION_STATUS)


def _matching(pattern: str, advice: str, fold: bool = True) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII | re.IGNORECASE):
            raise ValueError(advice)
        return text.lower() if fold else text

    return parse


def _nodes(text: str) -> str:
    least, most = values.parse_node_range(text)
    return f"{least}-{most}"


def _hosts(text: str) -> str:
    """A text with a slash names a file, which the command reads."""
    return text if "/" in text else hostlists.compress(dict.fromkeys(hostlists.expand(text)))


def _words(text: str, known: tuple[str, ...], every: tuple[str, ...]) -> str:
    typed = [word.strip().upper() for word in text.split(",")]
    words = {_SYNONYMS.get(word, word) for word in typed} - {""} if typed[-1] != "NONE" else set()
    if unknown := words - {*known, "ALL", "NONE"}:
        raise ValueError(f"'{min(unknown)[:40]}' is not NONE, ALL or one of {', '.join(known)}")
    chosen = (word for word in known if word in words or ("ALL" in words and word in every))
    return ",".join(chosen) or "NONE"


def _signal(text: str) -> str:
    found = re.fullmatch(r"(?:([BR]{1,2}):)?(\w+)(?:@([0-9]{1,5}))?", text.upper())
    if not found:
        raise ValueError("write [B:]SIGNAL[@SECONDS], as in B:USR1@300")
    name = values.parse_signal(found[2]).name.removeprefix("SIG")
    return f"{'B:' * ('B' in (found[1] or ''))}{name}@{int(found[3] or 60)}"


def _open_mode(text: str) -> str:
    mode = {"a": "append", "t": "truncate"}.get(text[:1].lower())
    if not mode:
        raise ValueError("write append or truncate")
    return mode


def _array(text: str) -> str:
    values.parse_array(text)
    return text


_GPU_COUNT = _matching(_GPUS, "write COUNT or TYPE:COUNT, for one type of GPU", fold=False)
_PARSERS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(_COUNTS, lambda text: str(values.parse_number(text))),
    **dict.fromkeys(MEMORY, lambda text: str(values.parse_megabytes(text))),
    **dict.fromkeys(("time", "time-min"), lambda text: str(values.parse_minutes(text))),
    **dict.fromkeys(("gpus", "gpus-per-node", "gpus-per-task"), _GPU_COUNT),
    **dict.fromkeys(("nodelist", "exclude"), _hosts),
    **dict.fromkeys(("partition", "begin", "dependency", "constraint", "licenses"), str),
    "array": _array,
    "distribution": _matching(
        f"{_DISTRIBUTION}(?:,(?:no)?pack)?|(?:no)?pack", "write block, cyclic or plane=SIZE"
    ),
    "exclusive": _matching("|user|mcs|exclusive", "write --exclusive, with no value"),
    "gpu-bind": _matching(*GPU_BINDING),
    "gres": _matching(
        r"(?:,?[A-Za-z][\w./-]*+(?::[\w.-]++){0,2})*+", "write gpu[:TYPE]:COUNT", fold=False
    ),
    "gres-flags": _matching("disable-binding", "only disable-binding is supported"),
    "hint": _matching(
        "compute_bound|memory_bound|(?:no)?multithread",
        "write compute_bound, memory_bound, multithread or nomultithread",
    ),
    "kill-on-invalid-dep": _matching("yes|no", "write yes or no"),
    "mail-type": lambda text: _words(text, MAIL_TYPES, MAIL_TYPES[:6]),
    "nice": _matching("|[-+]?[0-9]{1,10}", "write a whole number"),
    "no-kill": _matching("|off", "write --no-kill or --no-kill=off"),
    "nodes": _nodes,
    "open-mode": _open_mode,
    "propagate": lambda text: _words(text or "ALL", LIMITS, LIMITS),
    "signal": _signal,
    "wait-all-nodes": _matching("[01]", "write 0 or 1"),
}
