"""`torsion packages`: the code that hosts run, as self-extracting shell scripts."""

from torsion.admin.controller.packages.verb import add_arguments, run

__all__ = ["add_arguments", "run"]
