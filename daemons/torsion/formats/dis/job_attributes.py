"""Reads the attributes of a job that libtorque submits or alters.

Each becomes the option of qsub that means the same, so that both are held to one set of rules.
"""

import os.path
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime

from torsion.formats.dis.batch_replies import NotSupported
from torsion.formats.dis.batch_requests import BatchAttribute, Operator
from torsion.formats.torque.submission import values
from torsion.formats.torque.submission.choices import (
    BadOption,
    GivenOption,
    SubmitOptions,
    parsing_option,
)
from torsion.model.cluster.attributes import parse_flag
from torsion.model.errors import Code, Refused, did_you_mean
from torsion.model.job.spec import Array, Environment
from torsion.model.text import one_line
from torsion.model.units import parse_count

_OPTIONS = {
    "Account_Name": "-A",
    "Checkpoint": "-c",
    "Job_Name": "-N",
    "Join_Path": "-j",
    "Keep_Files": "-k",
    "Mail_Points": "-m",
    "Mail_Users": "-M",
    "Priority": "-p",
    "Rerunable": "-r",
    "Shell_Path_List": "-S",
    "user_kill_delay": "-K",
}
_AFTER_W = ("depend", "group_list", "stagein", "stageout", "x")
# Torque's DRMAA library sends these values, which qsub has no spelling for.
_RESPELT = {("Join_Path", "y"): "oe", ("Mail_Points", ""): "n"}
_LONGEST_SUBMIT_ARGS = 4096
_LATEST = 1 << 35
_FIELDS: dict[str, tuple[str, Callable[[str], object]]] = {
    "Execution_Time": ("not_before", lambda text: float(min(parse_count(text), _LATEST))),
    "fault_tolerant": ("fault_tolerant", parse_flag),
    "node_exclusive": ("exclusive", parse_flag),
    "umask": ("umask", lambda text: values.parse_umask(f"{parse_count(text):o}")),  # in decimal
    "submit_args": ("submit_args", lambda text: one_line(text)[:_LONGEST_SUBMIT_ARGS]),
}
_STREAMS = {"Output_Path": "output_path", "Error_Path": "error_path"}
ONLY_AT_SUBMISSION = (
    "job_array_request", "job_arguments", "init_work_dir", "User_List", "proxy_user", "submit_args",
)  # fmt: skip
_READ_LATER = ("Hold_Types", *_STREAMS, *ONLY_AT_SUBMISSION)
# The host is known from the channel, and the others tune only Torque's own daemons.
_WITHOUT_EFFECT = ("submit_host", "job_radix", "request_version")
_UNSUPPORTED = {
    "interactive": "an interactive job needs Torsion's own qsub -I",
    "L_Request": "ask for resources with -l in place of -L",
    "req_information": "ask for resources with -l in place of -L",
    "idle_slot_limit": "waiting tasks cost nothing here; %N limits running ones",
}
_KNOWN = (*_OPTIONS, *_AFTER_W, *_FIELDS, *_READ_LATER, "Resource_List", "Variable_List")
_VARIABLE = re.compile(r"(?:[^\\,]+|\\.?)++", re.DOTALL)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)
_HOST_PREFIX = re.compile(r"([A-Za-z0-9][\w.-]*)?:(.*)", re.ASCII)
# libtorque completes a name with the server that it dialled, which is trqauthd on loopback.
_LOOPBACK_SUFFIX = re.compile(
    r"[.@](?:localhost(?:\.localdomain)?|127\.0\.0\.1)(?:\\?:[0-9]+(?![\w.\[]))?(?=[@:,]|\Z)"
)
_LOOPBACK_IN_LIST = re.compile(_LOOPBACK_SUFFIX.pattern.replace(r"\\?:", r"\\:"))


def without_loopback(name: str) -> str:
    """`41.localhost:15001` is `41`, and `batch@localhost` is `batch`."""
    return _LOOPBACK_SUFFIX.sub("", name)


class JobAttributes:
    """Raises BadOption, NotSupported and Refused."""

    def __init__(self, attributes: Iterable[BatchAttribute]) -> None:
        self.environment: Environment = {}
        self.given: dict[str, GivenOption] = {}
        options = [option for each in attributes for option in self._read(each)]
        self.choices = SubmitOptions(options, lambda: datetime.now(UTC))
        self.fields = dict(self.choices.fields)
        for name in _FIELDS.keys() & self.given.keys():
            field, parse = _FIELDS[name]
            with parsing_option(self.given[name]) as text:
                self.fields[field] = parse(text)

    def text(self, name: str) -> str:
        return self.given[name].value if name in self.given else ""

    def variable(self, name: bytes) -> str:
        return self.environment.get(name, b"").decode(errors="surrogateescape")

    def holds(self) -> str | None:
        if "Hold_Types" not in self.given:
            return None
        with parsing_option(self.given["Hold_Types"]) as text:
            return values.parse_letters(text, "uos", "n").replace("n", "")

    def array(self) -> Array | None:
        if "job_array_request" not in self.given:
            return None
        try:
            return values.parse_array(text := self.text("job_array_request"), pro=False)
        except ValueError as error:
            raise Refused(Code.BAD_ARRAY, f"job_array_request {text[:60]}: {error}") from None

    def stream_paths(self, base: str, is_this_host: Callable[[str], bool]) -> dict[str, str]:
        """A path without a host is relative to `base`. Torque's qsub puts its own host first."""
        paths = {}
        for name in _STREAMS.keys() & self.given.keys():
            with parsing_option(self.given[name]) as text:
                if not (path := values.parse_text(text)):
                    raise ValueError("give a path; /dev/null discards the stream")
            found = _HOST_PREFIX.fullmatch(path)
            if found and (not found[1] or (found[2][:1] == "/" and is_this_host(found[1]))):
                path, found = found[2], None
            paths[_STREAMS[name]] = path if found else os.path.join(base, path)
        return paths

    def _read(self, attribute: BatchAttribute) -> Iterator[GivenOption]:
        name, value = attribute.name, attribute.value
        given = GivenOption(name, value)
        if attribute.operator in (Operator.INCR, Operator.DECR):
            raise BadOption(given, "give the whole new value; it cannot be added to or taken from")
        if name in _OPTIONS:
            yield GivenOption(_OPTIONS[name], _RESPELT.get((name, value), value), name)
        elif name in _AFTER_W:
            value = _LOOPBACK_IN_LIST.sub("", value) if name == "depend" else value
            yield GivenOption("-W", f"{name}={value}", name)
        elif name == "Resource_List":
            yield GivenOption("-l", f"{attribute.resource}={value}", name)
        elif name == "Variable_List":
            self._add_variables(given)
        elif name in _FIELDS or name in _READ_LATER:
            self.given[name] = given
        elif name in _UNSUPPORTED:
            raise NotSupported(_UNSUPPORTED[name])
        elif name not in _WITHOUT_EFFECT:
            advice = did_you_mean(name, _KNOWN) or "; leave it out"
            raise Refused(Code.UNDEFINED_ATTRIBUTE, f"a job cannot be given {name[:60]!a}{advice}")

    def _add_variables(self, given: GivenOption) -> None:
        """A backslash protects the next character. DRMAA leaves the commas in a value bare."""
        pieces: dict[bytes, list[bytes]] = {}
        last: list[bytes] = []
        for item in _VARIABLE.findall(given.value):
            piece = _ESCAPED.sub(r"\1", item).encode(errors="surrogateescape")
            name, equals, value = piece.partition(b"=")
            if equals and name:
                last = pieces[name] = [value]
            elif last:
                last.append(piece)
            else:
                raise BadOption(given, "write NAME=VALUE,NAME=VALUE")
        self.environment |= {name: b",".join(value) for name, value in pieces.items()}
        if b"PBS_O_ROOTDIR" in pieces:
            raise NotSupported("jobs are not run under chroot; use a container")
