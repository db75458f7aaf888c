"""Helpers for the tests of budgets, accounts and limits, which use `tests.support.server`."""

from tests.support.server import ROOT
from torsion.formats.reasons import sentence
from torsion.formats.torque import accounting
from torsion.formats.torque.accounting_reader import read_accounting
from torsion.model.job.run import EndKind, Obit, Usage
from torsion.protocol.client.balances import ListBalances
from torsion.protocol.mom import PartReport
from torsion.protocol.store.commits import Accounted
from torsion.sched.explain.pending_reasons import PendingExplainer
from torsion.sched.policy.cycle import run_cycle


def end_after(server, run, seconds, status=0, kind=EndKind.EXITED, reason=None):
    """Moves the clock on, and ends a run of one part that has used the time since its start."""
    server.state.now += seconds
    live = server.state.runs[str(run)]
    node = live.parts[0].node
    obit = Obit(kind, status, reason, Usage(walltime=server.state.now - live.started_at))
    server.tell(node, PartReport(run, f"spool-{node}", obit=obit))
    return obit


def balance(server, account):
    return server.query(ListBalances(account), ROOT).rows[0]


def records(writes):
    found = (each for each in writes if isinstance(each, Accounted))
    lines = (accounting.lines_of_day([each], accounting.day_of(each))[0] for each in found)
    return list(read_accounting(lines, "accounting"))


def charges(server):
    """The type, the account and the cost of each accounting record that charges an account."""
    charged = (each for each in records(server.writes) if "charged_to" in each.fields)
    return [(each.kind, each.fields["charged_to"], int(each.fields["cost"])) for each in charged]


def why(server, number):
    cycle = run_cycle(server.view, server.state.now)
    group = server.view.job_queue.group_of(server.view.jobs[number].tasks[0])
    return sentence(PendingExplainer(cycle).reason(group))
