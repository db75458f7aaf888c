"""The attributes of the server and of its queues."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

from msgspec.structs import replace

from torsion.model.cluster.attributes import (
    Attribute,
    AttributeKind,
    ignored,
    refused,
    split_list,
    table,
)
from torsion.model.cluster.pro_attributes import PRO_NODE, PRO_QUEUE, PRO_SERVER
from torsion.model.cluster.scheduler_settings import QUEUE_POLICY, SERVER_POLICY
from torsion.model.record import Record
from torsion.model.resources.site import SiteResources
from torsion.model.sharing.attributes import QUEUE_SHARING, SERVER_SHARING
from torsion.model.units import parse_duration

FLAG, NUMBER, TEXT, LIST, RESOURCES = (
    AttributeKind.FLAG,
    AttributeKind.NUMBER,
    AttributeKind.TEXT,
    AttributeKind.LIST,
    AttributeKind.RESOURCES,
)


def _managers_only(name: str, kind: AttributeKind, default: str = "") -> Attribute:
    return Attribute(name, kind, default, managers_only=True)


# The lists whose entries name users, and those whose entries name groups.
USER_LISTS = ("acl_users", "acl_roots", "managers", "operators", "barred_users", "acl_user_hosts")
GROUP_LISTS = ("acl_groups", "acl_group_hosts")
_FOR_EVER = "999999999"  # seconds
_NO_CHECKPOINTS = "jobs are not checkpointed, so a job must save its own state"
_NO_CRAY = "there is no support for Cray's ALPS, so leave it out"
_NO_GRES_CHANGE = "a running job's gres cannot be changed, so leave it out"
_NO_NUMA = "a host is one node, so give np and gpus for the whole of it"


SERVER_ATTRIBUTES = table(
    Attribute("scheduling", FLAG, "False"),
    Attribute("max_running", NUMBER),
    Attribute("max_user_run", NUMBER),
    Attribute("max_group_run", NUMBER),
    _managers_only("acl_host_enable", FLAG),
    _managers_only("acl_hosts", LIST),
    _managers_only("acl_user_enable", FLAG),
    _managers_only("acl_users", LIST),
    _managers_only("acl_roots", LIST),
    _managers_only("managers", LIST),
    _managers_only("operators", LIST),
    Attribute("default_queue", TEXT),
    *ignored(NUMBER, "log_events"),
    _managers_only("mail_from", TEXT, "adm"),
    _managers_only("query_other_jobs", FLAG),
    Attribute("resources_available", RESOURCES),
    Attribute("resources_default", RESOURCES),
    Attribute("resources_max", RESOURCES),
    *ignored(RESOURCES, "resources_cost"),
    *ignored(NUMBER, "scheduler_iteration node_ping_rate node_check_rate tcp_timeout"),
    Attribute("comment", TEXT),
    refused("default_node", TEXT, "set resources_default.nodes or .neednodes", "1", "1#shared"),
    Attribute("node_pack", FLAG),
    *ignored(TEXT, "node_suffix"),
    *ignored(NUMBER, "job_stat_rate"),
    *ignored(FLAG, "poll_jobs"),
    refused("down_on_error", FLAG, "a health check that says ERROR takes its node out", "True"),
    *ignored(FLAG, "disable_server_id_check"),
    *ignored(NUMBER, "log_level"),
    *ignored(FLAG, "job_nanny"),
    _managers_only("owner_purge", FLAG),
    refused("mom_job_sync", FLAG, "a node always ends jobs unknown to the server", "True"),
    _managers_only("mail_domain", TEXT),
    Attribute("kill_delay", NUMBER, "30"),
    _managers_only("acl_logic_or", FLAG),
    _managers_only("acl_group_sloppy", FLAG),
    Attribute("keep_completed", NUMBER, "300"),
    _managers_only("submit_hosts", LIST),
    _managers_only("allow_node_submit", FLAG, "True"),
    refused("allow_proxy_user", FLAG, "only root on a head may use qsub -u", "False"),
    _managers_only("auto_node_np", FLAG),
    *ignored(NUMBER, "log_file_max_size log_file_roll_depth log_keep_days"),
    _managers_only("next_job_number", NUMBER),
    _managers_only("extra_resc", LIST),
    *ignored(TEXT, "server_name"),
    _managers_only("accounting_keep_days", NUMBER),
    _managers_only("display_job_server_suffix", FLAG, "True"),
    *ignored(TEXT, "job_suffix_alias"),
    _managers_only("mail_subject_fmt", TEXT),
    _managers_only("mail_body_fmt", TEXT),
    refused("np_default", NUMBER, "give each node its np, or set auto_node_np", "0"),
    *ignored(NUMBER, "job_force_cancel_time"),
    _managers_only("max_job_array_size", NUMBER),
    _managers_only("max_slot_limit", NUMBER),
    *ignored(FLAG, "record_job_info record_job_script moab_array_compatible"),
    _managers_only("no_mail_force", FLAG),
    _managers_only("max_user_queuable", NUMBER),
    _managers_only("automatic_requeue_exit_code", NUMBER),
    *ignored(NUMBER, "nppcu"),
    _managers_only("job_exclusive_on_use", FLAG),
    Attribute("exit_code_canceled_job", NUMBER, least=-999, managers_only=True),
    *ignored(NUMBER, "timeout_for_job_delete timeout_for_job_requeue"),
    *ignored(FLAG, "note_append_on_error"),
    *ignored(
        NUMBER,
        """idle_slot_limit min_threads max_threads thread_idle_seconds job_start_timeout
        job_log_file_max_size job_log_file_roll_depth job_log_keep_days clone_batch_size
        clone_batch_delay lock_file_update_time lock_file_check_time tcp_incoming_timeout
        email_batch_seconds job_full_report_time job_sync_timeout system_cost""",
    ),
    *ignored(
        FLAG,
        """use_jobs_subdirs pass_cpuclock dont_write_nodes_file ghost_array_recovery
        interactive_jobs_can_roam job_must_report sched_min_interval""",
    ),
    refused("copy_on_rerun", FLAG, "a rerun keeps the earlier output as FILE.attemptN", "False"),
    refused("legacy_vmem", FLAG, "vmem always limits what a job maps on one node", "True"),
    refused("cgroup_per_task", FLAG, "a job has one cgroup on each node", "False"),
    refused("disable_automatic_requeue", FLAG, "submit such jobs with -r n", "False"),
    refused("cray_enabled", FLAG, _NO_CRAY, "False"),
    refused("gres_modifiers_enabled", FLAG, _NO_GRES_CHANGE, "False"),
    _managers_only("acl_user_hosts", LIST),
    _managers_only("acl_group_hosts", LIST),
    # Only a manager may lift a stored one, since it still restricts who submits.
    replace(
        refused("authorized_users", LIST, "list them in acl_users, and set acl_user_enable"),
        managers_only=True,
    ),
    _managers_only("node_submit_exceptions", LIST),
    refused("gres_modifiers", LIST, _NO_GRES_CHANGE),
    refused("checkpoint_defaults", LIST, _NO_CHECKPOINTS, "none"),
    *ignored(TEXT, "lock_file checkpoint_dir sched_version credential_lifetime"),
    refused("default_gpu_mode", TEXT, "set it on the nodes with nvidia-smi", "shared", "default"),
    *ignored(TEXT, "sendmail_path mail_uid net_counter"),
    _managers_only("max_user_jobs", NUMBER, "2000000"),
    _managers_only("max_user_megabytes", NUMBER, "2048"),
    _managers_only("admin_hosts", LIST),
    _managers_only("barred_users", LIST),
    _managers_only("barred_hosts", LIST),
    _managers_only("host_aliases", LIST),
    _managers_only("path_map", LIST),
    _managers_only("operator_mail", LIST, "root"),
    Attribute("dialect", TEXT, "torque", choices=("torque", "pbspro"), managers_only=True),
    _managers_only("node_grace_period", NUMBER, "300"),
    _managers_only("history_days", NUMBER, "30"),
    _managers_only("history_megabytes", NUMBER, "512"),
    *PRO_SERVER,
    *SERVER_POLICY,
    *SERVER_SHARING,
)

QUEUE_ATTRIBUTES = table(
    Attribute("queue_type", TEXT, choices=("Execution", "Route")),
    Attribute("Priority", NUMBER, least=-1_000_000),
    Attribute("max_queuable", NUMBER),
    Attribute("max_user_queuable", NUMBER),
    Attribute("max_running", NUMBER),
    Attribute("acl_host_enable", FLAG),
    Attribute("acl_hosts", LIST),
    Attribute("acl_user_enable", FLAG),
    Attribute("acl_users", LIST),
    Attribute("from_route_only", FLAG),
    Attribute("resources_max", RESOURCES),
    Attribute("resources_min", RESOURCES),
    Attribute("resources_default", RESOURCES),
    Attribute("acl_group_enable", FLAG),
    Attribute("acl_groups", LIST),
    Attribute("acl_logic_or", FLAG),
    Attribute("acl_group_sloppy", FLAG),
    Attribute("disallowed_types", LIST),
    Attribute("resources_available", RESOURCES),
    Attribute("max_group_run", NUMBER),
    Attribute("max_user_run", NUMBER),
    Attribute("kill_delay", NUMBER),
    Attribute("keep_completed", NUMBER),
    Attribute("route_destinations", LIST),
    refused("route_held_jobs", FLAG, "a held job is routed like any other", "True"),
    refused("route_waiting_jobs", FLAG, "a job with -a is routed like any other", "True"),
    *ignored(NUMBER, "route_retry_time"),
    Attribute("route_lifetime", NUMBER),
    refused("is_transit", FLAG, "a queue checks its limits; use a Route queue", "False"),
    refused("alt_router", FLAG, "list the queues in route_destinations", "False"),
    refused("ghost_queue", FLAG, "set enabled = False to take no more jobs", "False"),
    *ignored(FLAG, "rendezvous_retry"),
    *ignored(NUMBER, "checkpoint_min max_report"),
    *ignored(TEXT, "checkpoint_dir"),
    refused("checkpoint_defaults", TEXT, _NO_CHECKPOINTS, "none"),
    Attribute("features_required", LIST),
    refused("required_login_property", TEXT, _NO_CRAY),
    *(
        refused(f"req_information_{bound}", RESOURCES, f"set resources_{bound}")
        for bound in ("max", "min", "default")
    ),
    *PRO_QUEUE,
    *QUEUE_POLICY,
    *QUEUE_SHARING,
    Attribute("enabled", FLAG),
    Attribute("started", FLAG),
)

NODE_ATTRIBUTES = table(
    Attribute("state", LIST),
    Attribute("np", NUMBER, "1", least=1),
    _managers_only("properties", LIST),
    Attribute("note", TEXT),
    Attribute("gpus", NUMBER),
    *ignored(NUMBER, "mom_service_port mom_manager_port"),
    refused("mics", NUMBER, "give the node a property for its coprocessors", "0"),
    refused("num_node_boards", NUMBER, _NO_NUMA, "0", "1"),
    refused("num_numa_nodes", NUMBER, _NO_NUMA, "0", "1"),
    refused("numa_board_str", TEXT, _NO_NUMA),
    refused("numa_gpu_node_str", TEXT, _NO_NUMA),
    refused("TTL", TEXT, "close the node from that time on with setres -s TIME", "0"),
    refused("acl", TEXT, "keep the node for those users with setres -u USERS"),
    *ignored(TEXT, "requestid"),
    # The node reports these itself. They appear in a dump, so setting them is no error.
    *ignored(TEXT, "status jobs gpu_status"),
    refused("power_state", TEXT, "take the node offline, then switch it off", "Running"),
    refused("ntype", TEXT, "raise np to let more jobs share the node", "cluster", "PBS"),
    *PRO_NODE,
)


def resources_of(
    server: Mapping[str, str], defined: Mapping[str, Mapping[str, str]]
) -> SiteResources:
    """`server` holds the server's attributes, and `defined` those of each resource."""
    stocked = (key.partition(".")[2] for key in server if key.startswith("resources_available."))
    return SiteResources(defined, {*split_list(server.get("extra_resc", "")), *stocked})


class AttributeValues(Record, frozen=True, dict=True, gc=True):
    """`values` holds what was set, in normal form. The accessors fall back on the defaults."""

    ATTRIBUTES: ClassVar[dict[str, Attribute]]
    values: dict[str, str] = {}

    def text(self, name: str) -> str:
        return self._texts[name]

    def flag(self, name: str) -> bool:
        return self._texts[name] == "True"

    def number(self, name: str) -> int | None:
        return int(text) if (text := self._texts[name]) else None

    def seconds(self, name: str) -> int:
        return parse_duration(self._texts[name] or "0")

    def items(self, name: str) -> list[str]:
        return split_list(text) if (text := self._texts[name]) else []

    def each(self, name: str) -> dict[str, str]:
        """The entries `name.x`, by x."""
        return dict(self._entries[name]) if name in self._entries else {}

    # These are cached, since each submission reads about fifty settings.
    @cached_property
    def _texts(self) -> dict[str, str]:
        return {name: self.values.get(name, each.default) for name, each in self.ATTRIBUTES.items()}

    @cached_property
    def _entries(self) -> dict[str, dict[str, str]]:
        entries: dict[str, dict[str, str]] = {}
        for key, value in self.values.items():
            name, dot, entry = key.partition(".")
            if dot:
                entries.setdefault(name, {})[entry] = value
        return entries

    def in_print_order(self) -> list[tuple[str, str]]:
        position = {name: index for index, name in enumerate(self.ATTRIBUTES)}
        return sorted(
            self.values.items(), key=lambda item: position.get(item[0].partition(".")[0], 0)
        )


class ServerSettings(AttributeValues, frozen=True):
    ATTRIBUTES: ClassVar[dict[str, Attribute]] = SERVER_ATTRIBUTES
    declared: tuple[str, ...] = ()  # the settings that the inventory named when last applied
    nodes_file: str = ""  # the hash of the nodes file's content when last applied
    restored: str = ""  # the text of `server_priv/restored` at the last restore
    skipped: tuple[tuple[int, int], ...] = ()  # job numbers that restores passed over: [from, to)
    objects: dict[str, dict[str, dict[str, str]]] = {}  # by kind and name; see object_kinds.py

    @cached_property
    def resources(self) -> SiteResources:
        return resources_of(self.values, self.named("resource"))

    @property
    def history_seconds(self) -> int:
        if not self.flag("job_history_enable"):
            return 0
        if "job_history_duration" in self.values:
            return self.seconds("job_history_duration")
        return (self.number("history_days") or 0) * 86400

    @cached_property
    def _texts(self) -> dict[str, str]:
        """OpenPBS's names for two settings are read under Torsion's."""
        texts = super()._texts
        if seconds := texts["node_fail_requeue"]:
            texts["node_grace_period"] = _FOR_EVER if seconds == "0" else str(max(1, int(seconds)))
        texts["max_job_array_size"] = texts["max_array_size"] or texts["max_job_array_size"]
        return texts

    def named(self, kind: str) -> dict[str, dict[str, str]]:
        """The attributes that are set on each object of a kind, by the object's name."""
        return self.objects.get(kind, {})

    @property
    def key(self) -> str:
        return "server"


class Queue(AttributeValues, frozen=True):
    ATTRIBUTES: ClassVar[dict[str, Attribute]] = QUEUE_ATTRIBUTES
    name: str = ""
    position: int = 0  # queues are listed in the order of their creation
    modified_at: float = 0.0

    @property
    def key(self) -> str:
        return self.name

    def flag_or_default(self, name: str, server: ServerSettings) -> bool:
        return (self if name in self.values else server).flag(name)

    @property
    def node_labels(self) -> str:
        """The properties that a node needs to run this queue's jobs, with `:` between them."""
        tie = self.values.get("resources_default.neednodes")
        return ":".join(filter(None, (tie, *self.items("features_required"))))

    @property
    def routes(self) -> bool:
        return self.text("queue_type") == "Route"
