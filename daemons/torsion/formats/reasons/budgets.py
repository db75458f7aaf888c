"""Why a job waits for its account's budget, or is held for its account or service level."""

from torsion.formats.reasons.wording import Wording
from torsion.model.reason_kinds import ReasonKind

_COST = "Not Running: it may cost {wanted} slot-hours, and account {account} has"

WORDINGS: dict[str, Wording] = {
    ReasonKind.BUDGET_RESERVED: Wording(
        _COST + " {available} available, since running jobs have reserved {reserved}",
        "it waits for one of them to end and refund what it did not use",
    ),
    ReasonKind.BUDGET_RENEWS: Wording(
        _COST + " {left} of {budget} left until its budget renews on {renews_at}",
        "with a shorter walltime (`qalter -l walltime=...`) it may start sooner",
    ),
    ReasonKind.BUDGET_SPENT: Wording(
        _COST + " {left} of {budget} left",
        "ask for less with `qalter -l`, or have a manager raise account_budget.{account}",
    ),
    ReasonKind.BUDGET_NEEDS_WALLTIME: Wording(
        "Not Running: it has no walltime, so its cost cannot be reserved from account {account}",
        "give it one with `qalter -l walltime=...`",
    ),
    ReasonKind.NOT_ENTITLED: Wording(
        "Held: {user} may not use {what}",
        "choose another with `qalter`, and then run `qrls {job}`",
    ),
}
