"""`torsion doctor`: gather facts on each host, then judge them without any I/O."""

from torsion.admin.host.doctor.verb import add_arguments, run

__all__ = ["add_arguments", "run"]
