"""`torsion report`: who used the cluster, how long they waited, and how well they used it."""

from torsion.admin.host.report.verb import add_arguments, run

__all__ = ["add_arguments", "run"]
