"""Gives the simulated nodes resources of the site's, and checks that none is given out twice."""

from tests.simulation.checker import require
from torsion.protocol.store.live_tables import Cluster
from torsion.protocol.store.tables import FOLLOWED, Table

SETTINGS = """
create resource scratch type=size,flag=nh
create resource switch type=string,flag=h
set node n1,n2 resources_available.scratch=3gb,resources_available.switch=s1
set node n3,n4 resources_available.scratch=2gb,resources_available.switch=s2
"""
SHAPES = ("select=1:scratch=2gb", "select=2:scratch=2gb,place=group=switch", "select=1-3")


class StockChecker:
    def __init__(self):
        self._tables = Cluster()

    def on_commit(self, commit):
        tables = self._tables
        changes = [each for each in commit.changes if each.table in FOLLOWED]
        for change in changes:
            tables.apply(change.table, change.key, change.row)
        for run in (each.row for each in changes if each.table is Table.RUNS and each.row):
            nodes = [tables.nodes[part.node] for part in run.parts]
            for node in nodes:
                parts = tables.load(node.name).parts.values()
                used = sum(amount for part in parts for _, amount in part.counted)
                require(used <= node.stock["scratch"], "no scratch space is given twice", run.id)
            if "group=" in tables.jobs[run.id.job].spec.resources.get("place", ""):
                switches = {node.resources["switch"] for node in nodes}
                require(len(switches) == 1, "a grouped job stays on one switch", run.id)
