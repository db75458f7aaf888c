"""Tells which of the verbs' code this machine has. A host gets only the code that it runs."""

from importlib.util import find_spec

from torsion.model.errors import Failure

CONTROLLER = "torsion.admin.controller"
_ON_CONTROLLER = "on the controller, which has the inventory and where pip installed torsion"
# controller/packages/parts.py leaves these out of some hosts' packages, or of all.
_WHERE_TO_RUN = {
    CONTROLLER: _ON_CONTROLLER,
    "torsion.admin.head": f"on the head, or {_ON_CONTROLLER}",
    "torsion.admin.host.report": "on the head, or on a host in pbs_clients",
}


def is_controller() -> bool:
    return find_spec(CONTROLLER) is not None


def require(module: str, what: str = "this verb") -> None:
    """Raises Failure, which says where to run it, if this host is not meant to have a module."""
    for package, where in _WHERE_TO_RUN.items():
        if f"{module}.".startswith(f"{package}.") and not find_spec(package):
            raise Failure(f"{what} is not installed on this host; run it {where}")
