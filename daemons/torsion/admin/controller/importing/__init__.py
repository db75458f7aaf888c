"""`torsion import`: an inventory from the files of a Torque site."""

from torsion.admin.controller.importing.verb import add_arguments, run

__all__ = ["add_arguments", "run"]
