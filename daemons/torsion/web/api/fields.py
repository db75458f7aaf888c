"""Turns the part of a request that the server refused into a field of the API's form."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torsion.client.forms import NewJob, NewScript
from torsion.model.errors import Code, Refused
from torsion.model.resources.resource_names import WIDTHS

_BY_CODE = {
    Code.UNKNOWN_QUEUE: "queue",
    Code.QUEUE_DISABLED: "queue",
    Code.QUEUE_DENIED: "queue",
    Code.QUEUE_FULL: "queue",
    Code.NO_DEFAULT_QUEUE: "queue",
    Code.NO_ROUTE: "queue",
    Code.BAD_DEPENDENCY: "depend",
    Code.BAD_ARRAY: "array",
}
# A limit or a shortage is named after one of these, whichever of them the job asked with.
_SYNONYMS = (
    {*WIDTHS, "nodect", "procct"},
    {"mem", "pmem", "dmem", "mppmem"},
    {"gpus", "ngpus", "gres"},
)


@contextmanager
def naming_fields(rename: Callable[[str], str] = str) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        refusal.field = rename(refusal.field or _BY_CODE.get(refusal.code, ""))
        raise


def _asked_as(field: str, given: dict[str, str]) -> str:
    """Returns the field under which `given` has that resource, or "" if it has none like it."""
    name = field.removeprefix("resources.").lower()
    alike = next((names for names in _SYNONYMS if name in names), set())
    by_name = {each.lower(): each for each in given}
    found = by_name.get(name) or next((by_name[each] for each in by_name if each in alike), "")
    return found and f"resources.{found}"


def field_of_job(form: NewJob, field: str) -> str:
    if field.endswith("array"):
        swept = [position for position, task in enumerate(form.tasks) if task.sweep]
        return f"tasks.{swept[0]}.sweep" if len(swept) == 1 else "tasks"
    if not field.startswith("resources."):
        return "workdir" if field == "init_dir" else field
    own = []
    for position, task in enumerate(form.tasks):
        if found := _asked_as(field, task.resources):
            own.append(f"tasks.{position}.{found}")
        elif task.cores and _asked_as(field, {"ncpus": ""}):
            own.append(f"tasks.{position}.cores")
        elif task.runtime and field == "resources.walltime":
            own.append(f"tasks.{position}.runtime")
    shared = _asked_as(field, form.resources)
    if shared and len(own) < max(1, len(form.tasks)):
        return "" if own else shared
    if own:
        return own[0] if len(own) == 1 else "tasks"
    return "runtime" if form.runtime and field == "resources.walltime" else "resources"


def field_of_batch(forms: list[NewJob], field: str) -> str:
    if not field.startswith("jobs."):
        return ""
    position, _, rest = field.removeprefix("jobs.").partition(".")
    return f"jobs.{position}.{field_of_job(forms[int(position)], rest)}".removesuffix(".")


def field_of_script(form: NewScript, field: str) -> str:
    """What no field of the form gave came from the script or the further options."""
    if field.startswith("resources."):
        typed = dict.fromkeys((each.partition("=")[0] for each in form.resources.split(",")), "")
        if found := _asked_as(field, typed):
            return found
        if field == "resources.place" and typed.keys() - {"", "mem", "walltime"}:
            return "resources"
    field = "workdir" if field == "init_dir" else field
    if field in ("name", "queue", "workdir", "array", "account") and getattr(form, field):
        return field
    if (flag := {"queue": "-q", "account": "-A"}.get(field)) and flag not in form.script:
        return field  # Nothing names one, so the default is at fault.
    return "script" if field and set(form.options) <= {"-h"} else ""
