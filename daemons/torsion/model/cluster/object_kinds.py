"""The kinds of named object that the server's settings hold, such as a site's resources.

A row in `OBJECT_KINDS` is all that qmgr, the inventory, `torsion diff` and `torsion capture` need
to carry a kind. Its name must be a value of `QmgrObject`, and its variable an inventory variable.
"""

from typing import NamedTuple

from torsion.model.cluster.attributes import Attribute
from torsion.model.cluster.standing_reservations import RESERVATION_ATTRIBUTES
from torsion.model.resources.definitions import RESOURCE_ATTRIBUTES
from torsion.model.sharing import attributes as sharing


class ObjectKind(NamedTuple):
    variable: str  # the inventory's mapping from each name to its attributes
    attributes: dict[str, Attribute]
    name_pattern: str = r"[A-Za-z][\w.-]{0,63}"
    name_advice: str = "start with a letter and have at most 64 letters, digits, -, _ and ."


OBJECT_KINDS = {
    "resource": ObjectKind("pbs_resources", RESOURCE_ATTRIBUTES),
    "account": ObjectKind(
        "pbs_accounts", sharing.ACCOUNT_ATTRIBUTES, sharing.NAME, sharing.NAME_ADVICE
    ),
    "qos": ObjectKind("pbs_qos", sharing.LEVEL_ATTRIBUTES, sharing.NAME, sharing.NAME_ADVICE),
    "reservation": ObjectKind("pbs_reservations", RESERVATION_ATTRIBUTES),
}
