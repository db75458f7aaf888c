"""Validates a task's definition, and reduces it to the small TaskSpec that the job's row holds."""

import re
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from torsion.model.errors import Code, Refused
from torsion.model.job.job import Job
from torsion.model.job.ranges import Ranges
from torsion.model.job.spec import Array, JobSpec, TaskSpec
from torsion.model.job.task_definition import MAX_DEFINITION_BYTES, MAX_TASK_NAME, TaskDefinition
from torsion.model.job.windows_paths import PathMap, is_windows
from torsion.model.resources.parsing import parse_request
from torsion.model.resources.resource_names import WIDTHS
from torsion.model.text import one_line
from torsion.model.units import format_duration
from torsion.server.core.state import ServerState
from torsion.server.core.submit import check_cache, submission, validation
from torsion.server.core.submit.resource_checks import checked_resources, require_honoured

_PATHS = "workdir", "stdin", "stdout", "stderr"
_LONGEST_RESOURCES = 500  # characters, since they are in the job's row


class TaskMaker:
    """Makes the tasks of one request."""

    def __init__(self, state: ServerState, job: Job) -> None:
        self._state = state
        self._job = job
        self._paths = PathMap(state.settings.items("path_map"))
        self._at_once = state.settings.number("max_slot_limit") or 0

    def spec_of(self, definition: TaskDefinition, first: int) -> TaskSpec:
        """Stores the definition. `first` is the number of the task's first member."""
        _check(definition)
        definition = self._mapped(definition)
        members = Ranges(((first, first + (definition.sweep.size - 1 if definition.sweep else 0)),))
        array = Array(members, self._at_once)
        resources, shape = self._size(definition)
        return TaskSpec(
            array=validation.checked_array(self._state, array) if definition.sweep else array,
            definition=submission.retain(self._state, msgspec.msgpack.encode(definition)),
            name=definition.name.strip(),
            depends_on=tuple({name.strip().casefold(): None for name in definition.depends_on}),
            swept=definition.sweep is not None,
            resources=resources,
            shape=shape,
            valid_exit_codes=validation.checked_exit_codes(definition.valid_exit_codes),
        )

    def _mapped(self, definition: TaskDefinition) -> TaskDefinition:
        """Applies path_map. Under a Windows directory, backslashes in relative paths are mapped."""
        paths = {name: path for name in _PATHS if (path := getattr(definition, name))}
        try:
            for name, path in paths.items():
                paths[name] = self._paths.path(path)
                if is_windows(definition.workdir):
                    paths[name] = paths[name].replace("\\", "/")
            name = "command"
            return replace(definition, command=self._paths.command(definition.command), **paths)
        except ValueError as error:
            raise _bad(name, str(error)) from None

    def _size(self, definition: TaskDefinition) -> tuple[dict[str, str], str]:
        asked = definition.cores, definition.runtime, *definition.resources.items()
        known, key = check_cache.results(self._state), ("task", self._job.spec.strict, asked)
        size: tuple[dict[str, str], str] | None = known.get(key)
        if size is None:
            resources = checked_resources(self._state, definition.resources)
            if definition.cores and (widths := [name for name in WIDTHS if name in resources]):
                raise _bad("cores", f"give the task cores or {widths[0]}, not both")
            if definition.cores:
                resources["ncpus"] = str(definition.cores)
            if definition.runtime:
                resources["walltime"] = format_duration(definition.runtime)
            if not self._job.spec.strict:
                self._require_plain(resources)
            text = repr(sorted(resources.items()))
            if len(text) > _LONGEST_RESOURCES:
                detail = f"a task's resources may take {_LONGEST_RESOURCES} characters"
                raise Refused(Code.BAD_VALUE, f"{detail}; give the job those that tasks share")
            shape = blake2b(text.encode(), digest_size=6).hexdigest() if resources else ""
            size = known[key] = resources, shape
        return size

    def _require_plain(self, resources: dict[str, str]) -> None:
        """A job that ignores extensions would ignore those of a task that is added to it."""
        asked = JobSpec(resources=resources, strict=True)
        require_honoured(self._state, asked)
        if asked.request != parse_request(resources):
            detail = f"job {self._job.number} is from an earlier release, and cannot honour these"
            raise Refused(Code.BAD_VALUE, f"{detail} resources; add the task to a new job")


def _bad(field: str, detail: str) -> Refused:
    return Refused(Code.BAD_VALUE, one_line(detail), field)


def _check(definition: TaskDefinition) -> None:
    if (size := len(msgspec.msgpack.encode(definition))) > MAX_DEFINITION_BYTES:
        raise _bad(
            "command",
            f"the task's command line, paths and variables take {size} bytes, and the limit is "
            f"{MAX_DEFINITION_BYTES}; put them in a script",
        )
    if not definition.command.strip() or "\0" in definition.command:
        raise _bad("command", "a task needs a command line, with no NUL in it")
    if definition.sweep:
        try:
            definition.sweep.check()
        except ValueError as error:
            raise _bad("sweep", str(error)) from None
    for name in (definition.name, *definition.depends_on):
        if len(name) > MAX_TASK_NAME or "," in name or not name.isprintable():
            advice = f"at most {MAX_TASK_NAME} printable characters, and no comma"
            field = "name" if name == definition.name else "depends_on"
            raise _bad(field, f"the task name '{name[:MAX_TASK_NAME]}' may have {advice}")
    for stream in _PATHS:
        if not (path := getattr(definition, stream)).isprintable():
            raise _bad(stream, f"the {stream} '{path[:80]}' may not hold control characters")
    if not 0 <= definition.cores <= 999_999:
        raise _bad("cores", f"a task cannot have {definition.cores} cores; ask for 1 or more")
    if not 0 <= definition.runtime <= validation.LONGEST_RUNTIME:
        raise _bad("runtime", f"a run time of {definition.runtime} s is not from 0 to ten years")
    for name, value in definition.environment.items():
        if not re.fullmatch("[^=\0]+", name) or "\0" in value:
            raise _bad("environment", f"{name[:80]!r} cannot be an environment variable")
