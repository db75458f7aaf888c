"""Checking what a user asks for. Any program can send a request, not only qsub."""

import re

import msgspec
from msgspec.structs import astuple, replace

from torsion.model.errors import Code, Refused, listed
from torsion.model.exit_codes import normalize_exit_codes
from torsion.model.needs import GPU_MODES, need_of
from torsion.model.paths import PathMap, is_windows
from torsion.model.ranges import Ranges
from torsion.model.resources import HINTS, KNOWN, bad_value, normalize_all
from torsion.model.specs import (
    MAX_ARRAY_SIZE,
    MAX_ENVIRONMENT_BYTES,
    MAX_OPTION_BYTES,
    Array,
    Environment,
    Identity,
    JobSpec,
)
from torsion.model.text import one_line
from torsion.server.core.state import ServerState

LONGEST_RUNTIME = 10 * 366 * 86400
_LONGEST_TEXT = 4096
_MOST_ITEMS = 256
_LAST_INDEX = 999_999_999
_YEAR_3000 = 32503680000
_FORMS = {
    "name": (r"\S{1,256}", "1 to 256 characters and no blanks"),
    "join": ("n|oe|eo", "oe, eo or n"),
    "keep": ("n|[oed]{1,3}", "o, e, oe or n"),
    "mail_points": ("[abefjnp]{1,7}", "n, p or some of a, b, e and f"),
    "mail_users": (r"\w[\w.+%=-]*(@[\w.-]+)?", "user or user@host"),
    "prologue_name": (
        r"(?!user$|parallel$)[\w-]*",
        "letters, digits, - and _, but not user or parallel",
    ),
    "workdir": ("/.*", "an absolute path"),
    "init_dir": ("(/.*)?", "an absolute path"),
}
_BOUNDS = {
    "priority": (-1024, 1023),
    "not_before": (0, _YEAR_3000),
    "kill_delay": (0, 86400),
    "umask": (0, 0o777),
    "max_cores": (0, 999_999_999),
    "runtime": (0, LONGEST_RUNTIME),
}
_DEFAULTS = astuple(JobSpec())
_ONLY_FOR_TASKS = ("max_cores", "runtime", "valid_exit_codes", "fail_on_task_failure")
_NOT_FOR_TASKS = ("interactive", "output_path", "error_path", "stage_in", "stage_out")


def site_resources(state: ServerState) -> set[str]:
    names = {*state.settings.items("extra_resc"), *state.settings.each("resources_available")}
    return names.union(*(queue.each("resources_available") for queue in state.queues.values()))


def checked_spec(
    state: ServerState, spec: JobSpec, owner: Identity, composed: bool = False
) -> JobSpec:
    """In normal form, with the hints that have an equivalent here turned into it."""
    _check_kind(spec, composed)
    spec = replace(spec, submit_args=spec.submit_args[:_LONGEST_TEXT])
    if (size := len(msgspec.msgpack.encode(spec))) > MAX_OPTION_BYTES:
        detail = f"the job's options take {size} bytes, and the limit is {MAX_OPTION_BYTES}"
        raise Refused(Code.BAD_VALUE, f"{detail}; copy long lists of files in the script")
    spec, title = _with_mapped_folders(state, spec), spec.name
    if composed:  # its name may hold blanks
        spec = replace(spec, name=title.strip().replace(" ", "_"))
    for name, value, default in zip(spec.__struct_fields__, astuple(spec), _DEFAULTS, strict=True):
        if value == default:
            continue
        if name in _BOUNDS and value is not None:
            least, most = _BOUNDS[name]
            if not least <= value <= most:
                raise Refused(Code.BAD_VALUE, f"{name} {value} is not between {least} and {most}")
        elif (
            (value or name == "name") and name != "submit_args" and isinstance(value, (str, tuple))
        ):
            _check_texts(name, (value,) if isinstance(value, str) else value)
    if spec.group and spec.group not in (owner.group, *owner.groups):
        detail = f"{owner.user} is not in the group {spec.group}, only in {listed(owner.groups)}"
        raise Refused(Code.BAD_USER, detail)
    resources = normalize_all(spec.resources, site_resources(state))
    exclusive = spec.exclusive or state.settings.flag("job_exclusive_on_use")
    for hint in spec.hints:
        exclusive |= bool(re.search("naccesspolicy[:=]single(job|task)", hint, re.IGNORECASE))
        if reservation := re.search(r"advres[:=]([\w.-]+)", hint, re.IGNORECASE):
            resources.setdefault("advres", reservation[1])
    _check_derived(resources)
    _check_counted(state, resources)
    return replace(
        spec,
        name=title.strip(),
        valid_exit_codes=checked_exit_codes(spec.valid_exit_codes),
        resources=resources,
        exclusive=exclusive,
        rerunnable=spec.rerunnable and not spec.interactive,
    )


def _check_kind(spec: JobSpec, composed: bool) -> None:
    for name in _NOT_FOR_TASKS if composed else _ONLY_FOR_TASKS:
        if getattr(spec, name):
            maker = "qsub" if composed else "`job new` or `job submit`"
            raise Refused(Code.BAD_VALUE, f"{name} can be set only on a job from {maker}")


def _with_mapped_folders(state: ServerState, spec: JobSpec) -> JobSpec:
    if not (is_windows(spec.workdir) or is_windows(spec.init_dir)):
        return spec
    paths = PathMap(state.settings.items("path_map"))
    try:
        return replace(spec, workdir=paths.path(spec.workdir), init_dir=paths.path(spec.init_dir))
    except ValueError as error:
        raise Refused(Code.BAD_VALUE, one_line(str(error))) from None


def checked_exit_codes(text: str) -> str:
    try:
        return text and normalize_exit_codes(text)
    except ValueError as error:
        raise Refused(Code.BAD_VALUE, str(error)) from None


def _check_derived(resources: dict[str, str]) -> None:
    need = need_of(resources)
    for name, derived in (("nodect", need.pieces), ("procct", need.slots)):
        if name in resources and int(resources[name]) != derived:
            advice = "the server works that out; ask with nodes=N:ppn=M or procs=N"
            raise bad_value(name, resources[name], advice)


def _check_counted(state: ServerState, resources: dict[str, str]) -> None:
    for name in resources.keys() - KNOWN:
        holders = (state.settings, *state.queues.values())
        counted = any(each.each("resources_available").get(name, "").isdigit() for each in holders)
        if counted and not re.fullmatch("[0-9]{1,9}", resources[name]):
            raise bad_value(name, resources[name], "write a whole number")


def _check_texts(name: str, texts: tuple[str, ...]) -> None:
    if len(texts) > _MOST_ITEMS:
        raise Refused(Code.BAD_VALUE, f"{name} has {len(texts)} items; the limit is {_MOST_ITEMS}")
    pattern, advice = _FORMS.get(name, (".*", ""))
    for text in texts:
        if len(text) > _LONGEST_TEXT or one_line(text) != text:
            advice = f"at most {_LONGEST_TEXT} characters, with no control characters"
        elif re.fullmatch(pattern, text):
            continue
        raise Refused(Code.BAD_VALUE, f"{name} '{one_line(text[:80])}' must be {advice}")


def idle_hints(state: ServerState, spec: JobSpec) -> list[str]:
    """Warnings about what was stored but changes nothing."""
    idle = [f"-l {name}" for name in spec.resources if name in HINTS]
    idle += [f"-W x={h}" for h in spec.hints if not re.search("(?i)singlejob|singletask|advres", h)]
    asked = spec.resources
    if "mpiprocs" in asked and ("ncpus" not in asked or "nodes" in asked or "select" in asked):
        idle.append("-l mpiprocs, without ncpus alone beside it,")
    if asked.get("naccesspolicy", "shared").lower() not in ("shared", "singlejob", "singletask"):
        idle.append(f"-l naccesspolicy={asked['naccesspolicy']}")
    if "gpus=" in (nodes := asked.get("nodes", "")):
        idle += [f"the GPU mode {word}" for word in re.split("[:+]", nodes) if word in GPU_MODES]
    if counted := need_of(spec.resources).counted:
        defined = {name.lower() for name in site_resources(state)}
        idle += [name for name, _ in counted if name.lower() not in defined]
    return [f"{hint} is kept with the job, but has no effect on this cluster" for hint in idle]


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
    size = sum(len(name) + len(value) + 2 for name, value in environment.items())
    if size > MAX_ENVIRONMENT_BYTES:
        detail = f"the variables take {size} bytes, and the limit is {MAX_ENVIRONMENT_BYTES}"
        raise Refused(Code.BAD_VALUE, f"{detail}; name fewer with -v in place of -V")
    for name, value in environment.items():
        if not name or b"=" in name or b"\0" in name + value:
            raise Refused(Code.BAD_VALUE, f"{name[:80]!r} cannot be an environment variable")
