"""Checks a job's account and service level, and the limits on how much may be queued."""

from msgspec.structs import replace

from torsion.model.errors import Code, Refused, did_you_mean, listed
from torsion.model.job.job import Job
from torsion.model.sharing.queued_totals import QueuedTotals
from torsion.server.core.state import ServerState


def with_default_account(state: ServerState, job: Job) -> Job:
    if job.spec.account or not (account := state.sharing.default_account(job.owner)):
        return job
    return replace(job, spec=replace(job.spec, account=account))


def require_account(state: ServerState, job: Job) -> None:
    policy, account, user = state.sharing, job.spec.account, job.owner.user
    if (account and policy.may_charge(job.owner, account)) or job.from_clusrun:
        return
    own = policy.accounts_of(job.owner) if policy.accounts else []
    if not (account or own or policy.requires_account):
        return
    advice = f"name one of {listed(own)}" if own else "ask a manager for one"
    if not account:
        fault = f"{user} has no default account"
    elif account in policy.budgets:
        fault = f"{user} is not a member of account {account}"
    else:
        fault = f"there is no account '{account[:80]}'{did_you_mean(account, own)}"
    raise Refused(Code.BAD_VALUE, f"{fault}; {advice}", "account")


def require_level(state: ServerState, job: Job) -> None:
    """`job` is from `Job.for_task`. While the site has no levels, any name is only a label."""
    levels, asked = state.sharing.levels, job.spec.resources.get("qos")
    if not (levels and asked):
        return
    if asked in levels and levels[asked].admits(job.owner, job.spec.account):
        return
    own = [name for name, level in levels.items() if level.admits(job.owner, job.spec.account)]
    fault = f"there is no service level '{asked[:80]}'{did_you_mean(asked, own)}"
    if asked in levels:
        fault = f"service level {asked} is not open to {job.owner.user}"
    advice = f"choose qos from {listed(own)}" if own else "leave qos out"
    raise Refused(Code.BAD_VALUE, f"{fault}; {advice}", "resources.qos")


def require_queue_space(state: ServerState, job: Job) -> None:
    """Raises Refused if saving the job like this would pass max_queued or one of its relatives."""
    policy = state.sharing
    if not (policy.queued_rules or policy.waiting_rules) or job.from_clusrun:
        return
    if not (state.queued_totals and state.queued_totals.holds_for(policy)):
        state.queued_totals = QueuedTotals(policy, state.jobs.counted())
    state.queued_totals.require_room(state.jobs.get(job.number), job)
