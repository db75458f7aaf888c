"""Every command, found by looking for `COMMANDS` in the packages that hold them."""

import pkgutil
from functools import cache
from importlib import import_module

from torsion.commands.framework.definition import Command

_FAMILIES = (
    "torque.jobs",
    "torque.cluster",
    "torque.node",
    "maui",
    "hpc",
    "slurm.submit",
    "slurm.listings",
    "slurm.control",
)


@cache
def all_commands() -> dict[str, Command]:
    found: list[Command] = []
    for family in _FAMILIES:
        package = import_module(f"torsion.commands.{family}")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            found += getattr(import_module(module.name), "COMMANDS", ())
    return {command.name: command for command in sorted(found, key=lambda each: each.name)}
