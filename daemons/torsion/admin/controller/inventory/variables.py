"""The names of the groups and variables that an inventory may use."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache

from torsion.admin.controller.inventory.values import Value
from torsion.admin.controller.inventory.variable_table import CLUSTER_WIDE, PER_HOST

SERVERS, NODES, CLIENTS = GROUPS = ("pbs_servers", "pbs_nodes", "pbs_clients")
CLUSTER_VARIABLES = tuple(sorted(variable.name for variable in CLUSTER_WIDE))
HOST_VARIABLES = tuple(sorted(variable.name for variable in PER_HOST))
VARIABLES = (*CLUSTER_VARIABLES, *HOST_VARIABLES)
# The roles whose variables reach a host only through site.yml, add_node or upgrade.
INSTALLING_ROLES = (
    "site_services",
    "base",
    "chrony",
    "shared_home",
    "retention",
    "ssh",
    "redis",
    "server",
    "scheduler",
    "client",
    "mom",
    "web",
)
# Anybody who has written a nodes file types these, and must not be ignored.
NODES_FILE_SPELLINGS = {"np": "pbs_np", "gpus": "pbs_gpus", "properties": "pbs_properties"}
NODE_RESOURCES, NODE_ATTRIBUTES = "pbs_resources_available", "pbs_node_attributes"
ANSIBLE_VARIABLES = ("ansible_host", "ansible_user")


@dataclass(frozen=True)
class Entry:
    """A host of the inventory, with those of its variables that Torsion checks."""

    name: str
    groups: frozenset[str]
    variables: dict[str, Value]
    where: str


@cache
def is_checked_variable(variable: str) -> bool:
    """Tells whether Torsion reads it, or it is a likely typo (`psb_np`, `pbs-np`) of one."""
    typed = variable.lower()
    if variable in (*NODES_FILE_SPELLINGS, *ANSIBLE_VARIABLES) or typed.startswith("pbs_"):
        return True
    return sorted(typed[:3]) == sorted("pbs") and bool(get_close_matches(typed, VARIABLES, 1, 0.8))
