"""The names that an inventory may use. docs/inventory.md describes each."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache

from torsion.admin.controller.inventory.values import Value

SERVERS, NODES, CLIENTS = GROUPS = ("pbs_servers", "pbs_nodes", "pbs_clients")
CLUSTER_VARIABLES = (
    "pbs_accounting_keep_days",
    "pbs_chrony",
    "pbs_default_queue",
    "pbs_domain",
    "pbs_groups",
    "pbs_local_accounts",
    "pbs_log_keep_days",
    "pbs_managers",
    "pbs_operators",
    "pbs_qsub_config",
    "pbs_queues",
    "pbs_redis_port",
    "pbs_replace_secret",
    "pbs_secret",
    "pbs_sendmail",
    "pbs_server_attributes",
    "pbs_server_name",
    "pbs_shared_dirs",
    "pbs_shared_home",
    "pbs_test_jobs",
    "pbs_time_servers",
    "pbs_users",
    "pbs_web",
    "pbs_web_certificate",
    "pbs_web_key",
    "pbs_web_port",
    "pbs_web_url",
)
HOST_VARIABLES = (
    "pbs_address",
    "pbs_aliases",
    "pbs_gpus",
    "pbs_hide_local_home",
    "pbs_job_environment",
    "pbs_mom_config",
    "pbs_mom_scripts",
    "pbs_mpi",
    "pbs_np",
    "pbs_packages",
    "pbs_properties",
    "pbs_ssh_admins",
    "pbs_ssh_needs_job",
    "pbs_undelivered_keep_days",
)
VARIABLES = (*CLUSTER_VARIABLES, *HOST_VARIABLES)
# Anybody who has written a nodes file types these, and must not be ignored.
NODES_FILE_SPELLINGS = {"np": "pbs_np", "gpus": "pbs_gpus", "properties": "pbs_properties"}
ANSIBLE_VARIABLES = ("ansible_host", "ansible_user")


@dataclass(frozen=True)
class Entry:
    """A host of the inventory, with those of its variables that `concerns_us`."""

    name: str
    groups: frozenset[str]
    variables: dict[str, Value]
    where: str


@cache
def concerns_us(variable: str) -> bool:
    """Ours, or so like one of ours (`psb_np`, `pbs-np`) that it is a slip of the hand."""
    typed = variable.lower()
    if variable in (*NODES_FILE_SPELLINGS, *ANSIBLE_VARIABLES) or typed.startswith("pbs_"):
        return True
    return sorted(typed[:3]) == sorted("pbs") and bool(get_close_matches(typed, VARIABLES, 1, 0.8))
