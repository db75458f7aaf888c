"""Stands in for the server's checks at submission that depend on accounts and on other jobs."""

from collections import Counter

from msgspec.structs import replace

from torsion.model.errors import Refused
from torsion.model.job.job import Job
from torsion.model.sharing import ledger
from torsion.model.sharing.consumer import Consumer
from torsion.model.sharing.queued_totals import QueuedTotals
from torsion.protocol.store.live_tables import ClusterWithoutJobs


class SimulatedAdmission:
    """Membership is not checked, since the records do not have a user's other groups."""

    def __init__(self, cluster: ClusterWithoutJobs) -> None:
        self._cluster = cluster
        policy = cluster.sharing
        limited = policy.queued_rules or policy.waiting_rules
        self._totals = QueuedTotals(policy, ()) if limited else None
        self.refusals = Counter[str]()  # how many jobs, by cause

    def admit(self, job: Job, now: float) -> Job | None:
        """Returns the job with its default account, or None if the server would refuse it."""
        if not job.spec.account and (account := self._cluster.sharing.default_account(job.owner)):
            job = replace(job, spec=replace(job.spec, account=account))
        if cause := self._over_budget(job, now) or self._over_a_limit(job):
            self.refusals[f"were refused: {cause}"] += 1
            return None
        self.replace_job(None, job)
        return job

    def replace_job(self, old: Job | None, new: Job | None) -> None:
        if self._totals:
            self._totals.replace_job(old, new)

    def _over_budget(self, job: Job, now: float) -> str:
        left = ledger.ceiling(self._cluster, job.spec.account, now)
        if left is None or ledger.most_cost(self._cluster, Consumer.of(job), job.request) <= left:
            return ""
        fault = "they cost more than is left" if job.request.walltime else "they have no walltime"
        return f"account {job.spec.account} has a budget, and {fault}"

    def _over_a_limit(self, job: Job) -> str:
        try:
            if self._totals:
                self._totals.require_room(None, job)
        except Refused as refusal:
            return refusal.detail.partition(", and this")[0]
        return ""
