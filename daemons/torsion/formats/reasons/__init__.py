"""Puts reasons into words, for qstat, mail, logs and web pages alike."""

from collections import defaultdict
from datetime import datetime, tzinfo

from torsion.formats.reasons import budgets, jobs, nodes, preemption, tasks, waits
from torsion.formats.reasons.wording import Wording
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Figure, Reason
from torsion.model.text import one_line
from torsion.model.units import format_duration, format_size

WORDINGS = (
    budgets.WORDINGS
    | jobs.WORDINGS
    | nodes.WORDINGS
    | tasks.WORDINGS
    | waits.WORDINGS
    | preemption.WORDINGS
)
# These kinds quote another reason without its advice on what to do.
_OMIT_ADVICE = {
    ReasonKind.LOST,
    ReasonKind.REQUEUED,
    ReasonKind.TASK_UNSTARTABLE,
}


def words(reason: Reason, zone: tzinfo | None = None) -> Wording:
    """Returns the cause and the advice separately.

    `zone` is the reader's time zone. None stands for the time zone of this process.
    """
    figures = {name: _shown(name, value, zone) for name, value in reason.figures.items()}
    for name in reason.quoted:
        figures[name] = quotation(reason, name, zone)
    if reason.kind not in WORDINGS:  # from a later version
        details = "".join(f", {name} {value}" for name, value in figures.items())
        return Wording(one_line(reason.kind.replace("_", " ") + details))
    known = defaultdict(lambda: "?", figures)
    cause, way_out = WORDINGS[reason.kind]
    return Wording(one_line(cause.format_map(known)), one_line(way_out.format_map(known)))


def sentence(reason: Reason, zone: tzinfo | None = None) -> str:
    cause, way_out = words(reason, zone)
    return f"{cause}; {way_out}" if way_out else cause


def quotation(reason: Reason, name: str, zone: tzinfo | None = None) -> str:
    """Returns the words of the reason that `reason` quotes under `name`."""
    quoted = reason.quoted.get(name)
    if quoted is None:  # the first release stored the words
        return str(reason.figures[name])
    return words(quoted, zone).cause if reason.kind in _OMIT_ADVICE else sentence(quoted, zone)


def _shown(name: str, value: Figure, zone: tzinfo | None) -> Figure:
    if isinstance(value, str):
        return value
    if name == "at" or name.endswith("_at"):
        return datetime.fromtimestamp(value, zone).strftime("%a %b %d at %H:%M")
    if name.endswith("_seconds"):
        return format_duration(value)
    return format_size(value) if name.endswith("_bytes") else value
