"""Validates a job's options. The server must do so, since any program can send a request."""

import re
from functools import partial
from itertools import compress
from operator import ne

import msgspec
from msgspec.structs import astuple, replace

from torsion.model.cluster.account_names import MAIL_RECIPIENT, name_among
from torsion.model.cluster.attributes import split_list
from torsion.model.errors import Code, Refused, listed
from torsion.model.job.exit_codes import normalize_exit_codes
from torsion.model.job.ranges import Ranges
from torsion.model.job.spec import (
    MAX_ARRAY_SIZE,
    MAX_ENVIRONMENT_BYTES,
    MAX_OPTION_BYTES,
    NO_CHECKPOINTS,
    Array,
    Environment,
    Identity,
    JobSpec,
)
from torsion.model.job.windows_paths import PathMap, is_windows
from torsion.model.resources.resource_names import EXTENSIONS, WIDTHS, bad_value
from torsion.model.text import one_line
from torsion.server.core.access import is_known_host
from torsion.server.core.state import ServerState
from torsion.server.core.submit import check_cache
from torsion.server.core.submit.resource_checks import checked_resources, require_honoured

LONGEST_RUNTIME = 10 * 366 * 86400
_LONGEST_TEXT = 4096
_MOST_ITEMS = 256
_MOST_PERCENTS = 5
_LAST_INDEX = 999_999_999
_YEAR_3000 = 32503680000
_FORMS = {
    "name": (r"\S{1,256}", "1 to 256 characters and no blanks"),
    "join": ("n|oe|eo", "oe, eo or n"),
    "keep": ("n|[oed]{1,3}", "o, e, oe or n"),
    "mail_points": ("[abefjnp]{1,7}", "n, p or some of a, b, e and f"),
    "mail_users": (MAIL_RECIPIENT, "user or user@host"),
    "checkpoint": (
        f"(?:{NO_CHECKPOINTS})(?:,(?:{NO_CHECKPOINTS}))*",
        "none or enabled, since jobs are not checkpointed",
    ),
    "prologue_name": (
        r"(?!user$|parallel$)[\w-]*",
        "letters, digits, - and _, but not user or parallel",
    ),
    "workdir": ("/.*", "an absolute path"),
    "init_dir": ("(/.*)?", "an absolute path"),
    "input_path": ("/.*", "an absolute path"),
    "output_mode": ("append|truncate", "append or truncate"),
}
_BOUNDS = {
    "priority": (-1024, 1023),
    "not_before": (0, _YEAR_3000),
    "kill_delay": (0, 86400),
    "umask": (0, 0o777),
    "max_cores": (0, 999_999_999),
    "runtime": (0, LONGEST_RUNTIME),
}
_NEW = JobSpec(strict=True)
_DERIVED = ("nodect", "procct")
_ONLY_FOR_TASKS = ("max_cores", "runtime", "valid_exit_codes", "fail_on_task_failure")
_NOT_FOR_TASKS = ("interactive", "output_path", "error_path", "stage_in", "stage_out")


def checked_spec(
    state: ServerState,
    spec: JobSpec,
    owner: Identity,
    composed: bool = False,
    before: JobSpec | None = None,
) -> JobSpec:
    """Returns the spec in normal form. For qalter, `spec.resources` holds only the changes.

    A field that has not changed is not checked, since an earlier release may have accepted it.
    """
    _check_kind(spec, composed)
    spec = replace(spec, submit_args=spec.submit_args[:_LONGEST_TEXT])
    if (size := len(msgspec.msgpack.encode(spec))) > MAX_OPTION_BYTES:
        detail = f"the job's options take {size} bytes, and the limit is {MAX_OPTION_BYTES}"
        raise Refused(Code.BAD_VALUE, f"{detail}; copy long lists of files in the script")
    spec, title = _with_mapped_directories(state, spec), spec.name
    if composed or spec.dialect:  # only Torque's names may hold no blanks
        spec = replace(spec, name=title.strip().replace(" ", "_"))
    values, accepted = astuple(spec), astuple(before or _NEW)
    fields = zip(spec.__struct_fields__, values, strict=True)
    for name, value in compress(fields, map(ne, values, accepted)):
        if name in _BOUNDS and value is not None:
            least, most = _BOUNDS[name]
            if not least <= value <= most:
                raise Refused(
                    Code.BAD_VALUE, f"{name} {value} is not between {least} and {most}", name
                )
        elif name == "mail_at_percents":
            if len(value) > _MOST_PERCENTS or not all(0 < each < 100 for each in value):
                detail = f"{name} takes at most {_MOST_PERCENTS} numbers, from 1 to 99"
                raise Refused(Code.BAD_VALUE, detail)
        elif (
            (value or name == "name") and name != "submit_args" and isinstance(value, (str, tuple))
        ):
            _check_texts(name, (value,) if isinstance(value, str) else value)
    spec = replace(
        _with_resources(state, spec, before),
        name=title.strip(),
        group=_own_group(state, spec.group, owner),
        valid_exit_codes=checked_exit_codes(spec.valid_exit_codes),
        exclusive=spec.exclusive or state.settings.flag("job_exclusive_on_use"),
        rerunnable=spec.rerunnable and not spec.interactive,
    )
    _check_derived(spec)
    return spec


def _with_resources(state: ServerState, spec: JobSpec, before: JobSpec | None) -> JobSpec:
    if before:
        return _with_changed_resources(state, spec, before)
    known, key = check_cache.results(state), ("typed", spec.hints, *spec.resources.items())
    if (found := known.get(key)) is None:
        checked = _with_changed_resources(state, spec, None)
        found = known[key] = checked.resources, checked.strict
    return replace(spec, resources=found[0], strict=found[1])


def _with_changed_resources(state: ServerState, spec: JobSpec, before: JobSpec | None) -> JobSpec:
    dropped = {name.lower() for name, value in spec.resources.items() if before and not value}
    before = before or _NEW
    typed = {name: value for name, value in spec.resources.items() if name.lower() not in dropped}
    given = checked_resources(state, typed, spec.hints if spec.hints != before.hints else ())
    if any(name in given for name in WIDTHS):
        dropped.update(WIDTHS, _DERIVED)
    kept = {name: value for name, value in before.resources.items() if name.lower() not in dropped}
    strict = before.strict or any(name in given for name in (*EXTENSIONS, "gres", "naccesspolicy"))
    if not strict:
        require_honoured(state, JobSpec(resources=given, strict=True))
    return replace(spec, resources=kept | given, strict=strict)


def _own_group(state: ServerState, typed: str, owner: Identity) -> str:
    """Returns the one of the owner's groups that `GROUP[@HOST],...` names."""
    if not typed:
        return ""
    chosen = set()
    for entry in split_list(typed):
        group = name_among(entry, (owner.group, *owner.groups), partial(is_known_host, state))
        if group is None:
            detail = f"{owner.user} is not in the group {entry}, only in {listed(owner.groups)}"
            raise Refused(Code.BAD_USER, detail)
        chosen.add(group)
    if len(chosen) > 1:
        raise Refused(Code.BAD_VALUE, "a job has one group on every host; name only that one")
    return chosen.pop() if chosen else ""


def _check_kind(spec: JobSpec, composed: bool) -> None:
    for name in _NOT_FOR_TASKS if composed else _ONLY_FOR_TASKS:
        if getattr(spec, name):
            maker = "qsub" if composed else "`job new` or `job submit`"
            raise Refused(Code.BAD_VALUE, f"{name} can be set only on a job from {maker}")


def _with_mapped_directories(state: ServerState, spec: JobSpec) -> JobSpec:
    if not (is_windows(spec.workdir) or is_windows(spec.init_dir)):
        return spec
    paths = PathMap(state.settings.items("path_map"))
    try:
        return replace(spec, workdir=paths.path(spec.workdir), init_dir=paths.path(spec.init_dir))
    except ValueError as error:
        raise Refused(Code.BAD_VALUE, one_line(str(error)), "workdir") from None


def checked_exit_codes(text: str) -> str:
    try:
        return text and normalize_exit_codes(text)
    except ValueError as error:
        raise Refused(Code.BAD_VALUE, str(error), "valid_exit_codes") from None


def _check_derived(spec: JobSpec) -> None:
    request, resources = spec.request, spec.resources
    for name, derived in (("nodect", request.pieces), ("procct", request.slots)):
        if name in resources and int(resources[name]) != derived:
            advice = "the server works that out; ask with nodes=N:ppn=M or procs=N"
            raise bad_value(name, resources[name], advice)


def _check_texts(name: str, texts: tuple[str, ...]) -> None:
    if len(texts) > _MOST_ITEMS:
        raise Refused(Code.BAD_VALUE, f"{name} has {len(texts)} items; the limit is {_MOST_ITEMS}")
    pattern, advice = _FORMS.get(name, (".*", ""))
    for text in texts:
        if len(text) > _LONGEST_TEXT or one_line(text) != text:
            advice = f"at most {_LONGEST_TEXT} characters, with no control characters"
        elif re.fullmatch(pattern, text):
            continue
        raise Refused(Code.BAD_VALUE, f"{name} '{one_line(text[:80])}' must be {advice}", name)


def check_ranges(members: Ranges) -> None:
    if not members.is_sound(_LAST_INDEX):
        raise Refused(Code.BAD_ARRAY, f"indices must be rising ranges from 0 to {_LAST_INDEX}")


def checked_array(state: ServerState, array: Array) -> Array:
    check_ranges(array.members)
    most = min(state.settings.number("max_job_array_size") or MAX_ARRAY_SIZE, MAX_ARRAY_SIZE)
    if len(array.members) > most:
        detail = f"Requested array size too large, limit is {most}; split it into several arrays"
        raise Refused(Code.BAD_ARRAY, detail)
    slots = state.settings.number("max_slot_limit") or 0
    if array.limit < 0 or 0 < slots < array.limit:
        raise Refused(Code.BAD_ARRAY, f"the limit %{array.limit} is not from 0 to {slots or most}")
    return replace(array, limit=array.limit or slots)


def check_environment(environment: Environment) -> None:
    names, values = b"".join(environment), b"".join(environment.values())
    size = len(names) + len(values) + 2 * len(environment)
    if size > MAX_ENVIRONMENT_BYTES:
        detail = f"the variables take {size} bytes, and the limit is {MAX_ENVIRONMENT_BYTES}"
        raise Refused(Code.BAD_VALUE, f"{detail}; name fewer with -v in place of -V")
    if not (b"" in environment or b"=" in names or b"\0" in names + values):
        return  # `qsub -V` sends many, so they are searched together first.
    for name, value in environment.items():
        if not name or b"=" in name or b"\0" in name + value:
            raise Refused(
                Code.BAD_VALUE, f"{name[:80]!r} cannot be an environment variable", "environment"
            )
