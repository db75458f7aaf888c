"""Combines the options of qsub or qalter, from the script and the command line, into job fields.

A later option overrides an earlier one, for one resource or variable at a time. A new flag that
only sets a field of JobSpec goes into `_FIELDS` or `_SWITCHES`.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from torsion.formats.torque.submission import values
from torsion.formats.torque.submission.directives import PUNCTUATED
from torsion.formats.typography import plain_punctuation, unquoted
from torsion.model.cluster.attributes import parse_flag
from torsion.model.errors import Code, Refused
from torsion.model.job.spec import NO_CHECKPOINTS
from torsion.model.resources import resource_names
from torsion.model.resources.extensions import read_hint
from torsion.model.units import parse_count

_DEPENDENCY = re.compile(
    r"(?:(?:after|before)(?:ok|notok|any|start)?(?:array)?|aftercorr|afterleaving|on|sync\w+) ?:"
    r"|singleton\b"
)
_CHOOSING_NODES = (*resource_names.EXTENSIONS, "feature", "host")
_JOINERS = {"flags": ":", "gres": "+"}
_SWITCHES = {"-n": "exclusive", "-f": "fault_tolerant", "-I": "interactive", "-X": "forward_x11"}
_FIELDS: dict[str, tuple[str, Callable[[str], object]]] = {
    "-A": ("account", values.parse_text),
    "-j": ("join", lambda text: values.parse_choice(text, "oe", "eo", "n")),
    "-K": ("kill_delay", parse_count),
    "-M": ("mail_users", lambda text: values.parse_items(text, r"[^\s-]\S*", "USER[@HOST],...")),
    "-N": ("name", values.parse_word),
    "-P": ("project", values.parse_text),
    "-p": ("priority", values.parse_priority),
    "-r": ("rerunnable", parse_flag),
    "-S": ("shells", lambda text: values.parse_items(text, r"/\S+", "a full path: /bin/bash")),
    "-T": ("prologue_name", values.parse_suffix),
}


class GivenOption(NamedTuple):
    flag: str
    value: str = ""
    where: str = ""  # such as `job.sh line 3`; empty for the command line

    def clean(self) -> "GivenOption":
        """Removes the `=` or the quotes that some programs pass. -F's quotes group its words."""
        if self.flag == "-F":
            return self
        value = unquoted(self.value.removeprefix("="))
        return self._replace(value=plain_punctuation(value) if self.flag in PUNCTUATED else value)

    def located(self, text: str) -> str:
        return f"{self.where}: {text}" if self.where else text


class BadOption(Exception):
    def __init__(self, given: GivenOption, advice: object) -> None:
        shown = given.value if len(given.value) <= 80 else f"{given.value[:77]}..."
        super().__init__(given.located(f"illegal {given.flag} value '{shown}': {advice}"))
        self.given = given


@contextmanager
def parsing_option(given: GivenOption) -> Iterator[str]:
    """Yields the option's value, and turns a ValueError into a BadOption that names the option."""
    try:
        yield given.value
    except ValueError as error:
        raise BadOption(given, error) from None


class SubmitOptions:
    """The result of all options. Those that need the caller's files are left in `last`.

    Raises BadOption.
    """

    def __init__(self, options: Iterable[GivenOption], now: Callable[[], datetime]) -> None:
        self.fields: dict[str, object] = {}  # of JobSpec
        self.last: dict[str, GivenOption] = {}  # by flag, and under `depend` for that attribute
        self.resources: dict[str, GivenOption] = {}
        self.variables: dict[str, tuple[str | None, GivenOption]] = {}
        self.after_comma: set[str] = set()  # names in -v that may be the rest of a value
        self.depend: str | None = None
        self.block = False
        self.warnings: list[str] = []
        self._lists: dict[str, tuple[str, ...]] = {}
        for given in options:
            given = given.clean()
            self.last[given.flag] = given
            if given.flag in ("-l", "-v", "-W"):
                with parsing_option(given):
                    self._accumulate(given)
        self.fields |= self._lists
        for given in self.last.values():
            with parsing_option(given):
                self._apply_last(given, now)

    def warn(self, given: GivenOption, text: str) -> None:
        self.warnings.append(given.located(text))

    def normal_resources(self, may_unset: bool = False) -> dict[str, str]:
        """Raises Refused. Only the server knows which further resources a site has defined."""
        normal = {}
        for name, given in self.resources.items():
            if name in resource_names.KNOWN and (given.value or not may_unset):
                try:
                    normal[name] = resource_names.normalize(name, given.value)
                except Refused as error:
                    raise Refused(error.code, given.located(error.detail)) from None
                if meaning := unlikely_meaning(name, given.value):
                    self.warn(given, f"{name}={given.value} means {meaning}")
            else:
                normal[name] = given.value
        return normal

    def with_script_lines(self, error: Refused) -> Refused:
        """Adds to the server's refusal the lines of the script that led to it."""
        words = set(re.findall(r"\w+", error.detail.partition("(did you mean")[0]))
        named = [given for name, given in self.resources.items() if name in words]
        keys: tuple[str, ...] = ()
        match error.code:
            case Code.UNKNOWN_QUEUE | Code.QUEUE_DISABLED | Code.QUEUE_DENIED | Code.NO_ROUTE:
                named, keys = [], ("-q",)
            case Code.BAD_DEPENDENCY:
                named, keys = [], ("depend",)
            case Code.BAD_ARRAY:
                named, keys = [], ("-t", "-J")
            case Code.UNKNOWN_RESOURCE:
                named = [
                    given for name, given in self.resources.items() if f"'{name}'" in error.detail
                ]
            case Code.EXCEEDS_LIMITS if error.detail.startswith("-K"):
                named, keys = [], ("-K",)
            case Code.EXCEEDS_LIMITS:
                named += (
                    given
                    for name, given in self.resources.items()
                    if name in _CHOOSING_NODES and given.value in error.detail
                )
                gpus = ("gres", "gpus", "ngpus") if "GPU" in error.detail else ()
                named = named or [
                    self.resources[name]
                    for name in (*resource_names.WIDTHS, *gpus)
                    if name in self.resources
                ]
            case Code.BAD_VALUE | Code.UNKNOWN_NODE:
                pass
            case _:
                named = []
        named += (self.last[key] for key in keys if key in self.last)
        places = " and ".join(dict.fromkeys(given.where for given in named if given.where))
        return Refused(error.code, f"{places}: {error.detail}") if places else error

    def _accumulate(self, given: GivenOption) -> None:
        if given.flag == "-l":
            for name, value in values.parse_resources(given.value):
                self._resource(name, value, given)
        elif given.flag == "-v":
            follows_value = False
            for name, text in values.parse_variables(given.value):
                self.variables[name] = text, given
                if text is None and follows_value:
                    self.after_comma.add(name)
                follows_value |= text is not None and not re.search("['\"],", given.value)
        else:
            for name, value in values.parse_attributes(given.value):
                self._attribute(name, value, given)

    def _resource(self, name: str, value: str, given: GivenOption) -> None:
        if name.lower() == "depend":
            self._depend(value, given)
        else:
            known = name.lower() if name.lower() in resource_names.KNOWN else name
            self.resources[known] = given._replace(value=value)

    def _hint(self, hint: str, given: GivenOption) -> None:
        """As in Torque, several -W x add up, so their flags and licences do too."""
        for name, value in read_hint(hint):
            earlier = self.resources.get(name)
            if name in _JOINERS and earlier and earlier.flag == "-W":
                value = f"{earlier.value}{_JOINERS[name]}{value}"
            self._resource(name, value, given)
        if not re.search("(?i)depend[:=]", hint):  # the server would take that for a resource
            self._extend("hints", (hint,))

    def _attribute(self, name: str, value: str, given: GivenOption) -> None:
        match name:
            case "depend":
                self._depend(value, given)
            case "block":
                self.block = parse_flag(value)
            case "interactive":
                self.fields["interactive"] = parse_flag(value)
            case "umask":
                self.fields["umask"] = values.parse_umask(value)
            case "group_list":
                self.fields["group"] = values.parse_group(value)
            case "stagein" | "stageout":
                files = values.parse_items(
                    value.strip("'\""), "[^@]+@[^:]+:.+", "LOCAL@HOST:REMOTE"
                )
                self._extend(name.replace("stage", "stage_"), files)
            case "x":
                self._hint(values.parse_text(value), given)
            case "job_radix":
                self.warn(given, "job_radix has no effect here")
            case "sandbox" if value.lower() != "home":
                raise ValueError("sandbox is not supported; work in $TMPDIR, or use -d")

    def _extend(self, field: str, items: tuple[str, ...]) -> None:
        self._lists[field] = self._lists.get(field, ()) + items

    def _depend(self, value: str, given: GivenOption) -> None:
        """Two dependencies in a script, or two on the command line, must both hold."""
        if not _DEPENDENCY.match(value.lower()):  # the server reads the rest
            raise ValueError(
                "write depend=TYPE:JOB[:JOB...], where TYPE is after, afterok, afternotok, "
                "afterany, aftercorr, or one of their before... and ...array forms"
            )
        earlier = self.last.get("depend")
        adds = earlier is not None and bool(earlier.where) == bool(given.where)
        self.depend = f"{self.depend},{value}" if adds else value
        self.last["depend"] = given

    def _apply_last(self, given: GivenOption, now: Callable[[], datetime]) -> None:
        match given.flag:
            case flag if flag in _FIELDS:
                field, parse = _FIELDS[flag]
                self.fields[field] = parse(given.value)
                if "$" in given.value and given.where:
                    self.warn(
                        given, f"{given.value} is taken as it is: directives have no variables"
                    )
            case flag if flag in _SWITCHES:
                self.fields[_SWITCHES[flag]] = True
            case "-a":
                self.fields["not_before"] = values.parse_date_time(given.value, now())
            case "-c":
                form = "none or enabled, or leave it out; jobs are not checkpointed"
                kinds = values.parse_items(given.value, NO_CHECKPOINTS, form)
                self.fields["checkpoint"] = ",".join(kinds)
                if "enabled" in kinds:
                    self.warn(given, f"-c {given.value} has no effect: jobs are not checkpointed")
            case "-k":
                keep = values.parse_letters(given.value, "oed", "n")
                self.fields["keep"] = "n" if "d" in keep else keep
                if "d" in keep:
                    self.warn(given, "-k d has no effect: only shared storage is written in place")
            case "-m":
                points = values.parse_letters(given.value, "abefj", "np")
                self.fields["mail_points"] = points.replace("j", "") or "a"
                if "j" in points:
                    self.warn(given, "-m j has no effect: an array sends one summary")


def unlikely_meaning(name: str, value: str) -> str:
    """What a value means, if that is unlikely to be what was meant."""
    bare = int(value) if re.fullmatch("[0-9]{1,9}", value) else 0
    if name in resource_names.SIZES and 0 < bare < 1 << 20:
        return f"{value} bytes; add a unit, as in {value}gb or {value}mb"
    if name in resource_names.TIMES and "-" not in value:
        if value.count(":") == 1:
            return f"minutes and seconds; for hours write {value}:00"
        if 0 < bare < 60:
            return f"{bare} seconds; for hours write {bare}:00:00"
    return ""
