"""Gives the simulated jobs accounts, and checks that each run is charged exactly once."""

from collections import Counter

from msgspec.structs import replace

from tests.simulation.checker import require
from tests.support.server import directives
from tests.support.sharing import records
from torsion.model.cluster.fair_share_usage import BUDGET
from torsion.model.job.run import ExitStatus
from torsion.protocol.client import requests
from torsion.protocol.store.tables import Table

# The budget is tight enough that jobs wait for refunds, and that it may run out.
SETTINGS = """
create account chem users = "ana,ben"
create account open users = *
create qos high priority = 1, cost_factor = 1.5, max_run = [u:PBS_GENERIC=2]
set server default_account.ana = open, default_account.ben = open
set server account_budget.chem = 0.5, gpu_cost = 2
"""


def with_account(rng, request):
    """Returns the request for a new job, which now and then names the account with a budget."""
    if rng.random() < 0.7:
        return request
    resources = request.spec.resources | {"walltime": "100"}
    resources |= {"qos": "high"} if rng.random() < 0.3 else {}
    return replace(request, spec=replace(request.spec, account="chem", resources=resources))


def more_budget():
    return requests.Configure(directives("set server account_budget.chem = 1000"))


class BudgetChecker:
    """Compares the stored balances with the accounting records, after every commit."""

    def __init__(self):
        self.charged = Counter()  # by account, according to the records
        self._balances = Counter()
        self._recorded = set()
        self._runs = {}
        self._budget = 0
        self._forced = set()  # jobs that someone tried to start with qrun, which may overdraw

    def on_request(self, body):
        if isinstance(body, requests.RunJob):
            self._forced.add(body.job.number)

    def on_commit(self, commit):
        jobs_charged = Counter(map(self._note_record, _charges(commit)))
        started = []
        for change in commit.changes:
            row = change.row
            if change.table is Table.SETTINGS:
                self._budget = float(row.values.get("account_budget.chem", 0)) * 3600
            elif change.table is Table.CONSUMPTION and row.kind == BUDGET:
                self._balances[row.name] = row.slot_seconds
            elif change.table is Table.RUNS and row:
                started += [row] * (change.key not in self._runs)
                self._runs[change.key] = row
            elif change.table is Table.RUNS and (run := self._runs.pop(change.key, None)):
                jobs_charged[run.id.job] -= bool(run.began and run.charge)
        require(not -jobs_charged, "every run that began is settled", -jobs_charged)
        figures = f"{self._balances} and {self.charged}"
        require(+self._balances == +self.charged, "balances agree with the records", figures)
        if any(_reserved(run) and run.id.job not in self._forced for run in started):
            taken = self._balances["chem"] + sum(map(_reserved, self._runs.values()))
            require(taken <= self._budget, "no start overdraws a budget", taken)

    def _note_record(self, record):
        """Returns the number of the job."""
        fields, run = record.fields, (record.job_id, record.fields["start_count"])
        require(run not in self._recorded, "a run is charged once", run)
        self._recorded.add(run)
        lost = fields.get("Exit_status") == str(ExitStatus.LOST.value)
        require(not (lost and int(fields["cost"])), "a run that a node lost is free", run)
        self.charged[fields["charged_to"]] += int(fields["cost"])
        return int(record.job_id.partition("[")[0].partition(".")[0])


def _charges(commit):
    return [each for each in records(commit.writes) if "charged_to" in each.fields]


def _reserved(run):
    return run.charge.reserved if run.charge and run.charge.account == "chem" else 0
