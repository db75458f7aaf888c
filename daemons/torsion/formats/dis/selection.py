"""Turns the conditions of pbs_selectjob and pbs_selstat into a filter of jobs."""

from collections.abc import Iterable
from typing import Any

from torsion.formats.dis.batch_replies import NotSupported
from torsion.formats.dis.batch_requests import BatchAttribute, Operator
from torsion.formats.dis.job_attributes import without_loopback
from torsion.formats.torque.submission.values import parse_letters, parse_priority
from torsion.model.cluster.attributes import parse_flag, split_list
from torsion.model.errors import Code, Refused
from torsion.model.job.job import JobState
from torsion.model.resources import resource_names
from torsion.model.units import parse_count
from torsion.protocol.client.requests import Comparison, JobFilter

_IN_TRANSIT = "T"  # No job here is ever in this state.
# Programs often leave the operator at its zero, which is SET.
_OPERATORS: dict[int, str] = {
    Operator.SET: "eq",
    **{each: each.name.lower() for each in Operator if each >= Operator.EQ},
}
_EQUALITIES: dict[str, tuple[str, Any]] = {
    "destination": ("queue", without_loopback),
    "queue": ("queue", without_loopback),
    "User_List": ("users", lambda text: tuple(split_list(text))),
    "Job_Owner": ("users", lambda text: tuple(split_list(text))),
    "euser": ("users", lambda text: tuple(split_list(text))),
    "Job_Name": ("name", str),
    "Account_Name": ("account", str),
    "Hold_Types": ("holds", lambda text: parse_letters(text, "uos", "n")),
    "Rerunable": ("rerunnable", parse_flag),
}


def filter_of(conditions: Iterable[BatchAttribute]) -> JobFilter:
    """Raises Refused and NotSupported. A condition is never left out, since it may guard a qdel."""
    fields: dict[str, Any] = {}
    comparisons = []
    for condition in conditions:
        name, value, operator = condition.name, condition.value, _OPERATORS.get(condition.operator)
        try:
            if not value.strip(", "):
                raise ValueError("give a value")
            if name == "job_state" and operator in ("eq", "ne"):
                fields["states"] = _states(fields.get("states"), value, operator == "eq")
            elif name in _EQUALITIES and operator == "eq" and _EQUALITIES[name][0] not in fields:
                fields[_EQUALITIES[name][0]] = _EQUALITIES[name][1](value)
            elif operator and name in ("Priority", "Execution_Time", "Resource_List"):
                comparisons.append(_comparison(condition, operator))
            else:
                raise NotSupported(
                    f"jobs cannot be selected by this condition on {name[:60]!a}; "
                    "`qselect --help` lists the conditions"
                )
        except ValueError as error:
            raise Refused(Code.BAD_VALUE, f"{name[:60]} is {value[:60]!a}: {error}") from None
    return JobFilter(**fields, comparisons=tuple(comparisons))


def _states(earlier: str | None, typed: str, among: bool) -> str:
    letters = parse_letters(typed, "".join(JobState).lower() + _IN_TRANSIT.lower(), "").upper()
    every = earlier or "".join(JobState)
    return "".join(each for each in every if (each in letters) == among) or _IN_TRANSIT


def _comparison(condition: BatchAttribute, operator: str) -> Comparison:
    resource, value = condition.resource, condition.value
    if condition.name == "Priority":
        return Comparison("priority", operator, str(parse_priority(value)))
    if condition.name == "Execution_Time":
        return Comparison("not_before", operator, str(parse_count(value)))
    if resource in resource_names.KNOWN:
        value = resource_names.normalize(resource, value)
    return Comparison(resource, operator, value)
