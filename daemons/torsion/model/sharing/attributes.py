"""The attributes for limits, costs and budgets, and those of accounts and service levels."""

import re
from decimal import Decimal

from torsion.model.cluster.attributes import Attribute, AttributeKind, refused, table
from torsion.model.sharing.periods import normal_period, normal_start

NAME = r"\w[\w.-]{0,63}"  # of an account or a service level
NAME_ADVICE = "have at most 64 letters, digits, -, _ and ."
RUN_LIMIT, QUEUED_LIMIT, WAITING_LIMIT = "max_run", "max_queued", "queued_jobs_threshold"


def _decimal(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{0,6})?|\.[0-9]{1,6}", text):
        raise ValueError("write a number that is 0 or more, such as 50000 or 0.25")
    return f"{Decimal(text).normalize():f}"


def _account_name(text: str) -> str:
    if not re.fullmatch(NAME, text, re.ASCII):
        raise ValueError(f"an account's name must {NAME_ADVICE}")
    return text


def _cost(name: str) -> Attribute:
    return Attribute(name, AttributeKind.NUMBER, managers_only=True, parse=_decimal)


def _members(name: str) -> Attribute:
    return Attribute(name, AttributeKind.LIST, managers_only=True)


def _limit_lists(name: str) -> tuple[Attribute, Attribute]:
    return (
        Attribute(name, AttributeKind.LIMITS),
        Attribute(f"{name}_res", AttributeKind.RESOURCE_LIMITS),
    )


def _soft(hard: str, kind: AttributeKind) -> Attribute:
    """In OpenPBS, the jobs of whoever is over a soft limit are the first to be preempted."""
    instead = (
        f"leave it out, or set {hard} on one queue and let that preempt another for further jobs"
    )
    return refused(f"{hard}_soft", kind, instead)


_LIMITS = (*_limit_lists(RUN_LIMIT), *_limit_lists(QUEUED_LIMIT), *_limit_lists(WAITING_LIMIT))
_OPENPBS = (
    *_LIMITS,
    Attribute("max_user_res", AttributeKind.RESOURCES),
    Attribute("max_group_res", AttributeKind.RESOURCES),
    *(_soft(each.name, each.kind) for each in _limit_lists(RUN_LIMIT)),
    *(
        _soft(f"max_{holder}_{what}", kind)
        for holder in ("user", "group")
        for what, kind in (("run", AttributeKind.NUMBER), ("res", AttributeKind.RESOURCES))
    ),
)

QUEUE_SHARING = (*_OPENPBS, _cost("gpu_cost"), _cost("memory_cost"), _cost("cost_factor"))
SERVER_SHARING = (
    *_OPENPBS,
    _cost("gpu_cost"),
    _cost("memory_cost"),
    Attribute("priority_qos_weight", AttributeKind.NUMBER, "1000"),
    Attribute("require_account", AttributeKind.FLAG, managers_only=True),
    *(
        Attribute(name, AttributeKind.NUMBERS, managers_only=True, parse=parse)
        for name, parse in (
            ("default_account", _account_name),
            ("account_budget", _decimal),
            ("account_period", normal_period),
            ("account_period_start", normal_start),
        )
    ),
)
ACCOUNT_ATTRIBUTES = table(_members("users"), _members("groups"))
LEVEL_ATTRIBUTES = table(
    Attribute("priority", AttributeKind.NUMBER, least=-1_000_000),
    _cost("cost_factor"),
    *map(_members, ("users", "groups", "accounts")),
    Attribute("resources_max", AttributeKind.RESOURCES),
    *_LIMITS,
)
