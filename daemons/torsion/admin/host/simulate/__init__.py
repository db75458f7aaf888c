"""`torsion simulate`: try a policy, or more nodes, on past work."""

from torsion.admin.host.simulate.verb import add_arguments, run

__all__ = ["add_arguments", "run"]
