"""The attributes of the server and of its queues."""

from functools import cached_property
from typing import ClassVar

from torsion.model.attributes import Attribute, Kind, split_list, table
from torsion.model.policy import QUEUE_POLICY, SERVER_POLICY
from torsion.model.record import Record
from torsion.model.units import parse_duration

FLAG, NUMBER, TEXT, LIST, RESOURCES = Kind.FLAG, Kind.NUMBER, Kind.TEXT, Kind.LIST, Kind.RESOURCES


def _guarded(name: str, kind: Kind, default: str = "") -> Attribute:
    return Attribute(name, kind, default, managers_only=True)


def _kept(kind: Kind, names: str) -> list[Attribute]:
    """Torque's, accepted and printed back, with no effect here."""
    return [Attribute(name, kind, least=-1, effective=False) for name in names.split()]


SERVER_ATTRIBUTES = table(
    Attribute("scheduling", FLAG, "False"),
    Attribute("max_running", NUMBER),
    Attribute("max_user_run", NUMBER),
    Attribute("max_group_run", NUMBER),
    _guarded("acl_host_enable", FLAG),
    _guarded("acl_hosts", LIST),
    _guarded("acl_user_enable", FLAG),
    _guarded("acl_users", LIST),
    _guarded("acl_roots", LIST),
    _guarded("managers", LIST),
    _guarded("operators", LIST),
    Attribute("default_queue", TEXT),
    *_kept(NUMBER, "log_events"),
    _guarded("mail_from", TEXT, "adm"),
    _guarded("query_other_jobs", FLAG),
    Attribute("resources_available", RESOURCES),
    Attribute("resources_default", RESOURCES),
    Attribute("resources_max", RESOURCES),
    *_kept(RESOURCES, "resources_cost"),
    *_kept(NUMBER, "scheduler_iteration node_ping_rate node_check_rate tcp_timeout"),
    Attribute("comment", TEXT),
    *_kept(TEXT, "default_node"),
    Attribute("node_pack", FLAG),
    *_kept(TEXT, "node_suffix"),
    *_kept(NUMBER, "job_stat_rate"),
    *_kept(FLAG, "poll_jobs down_on_error disable_server_id_check"),
    *_kept(NUMBER, "log_level"),
    *_kept(FLAG, "job_nanny"),
    _guarded("owner_purge", FLAG),
    *_kept(FLAG, "mom_job_sync"),
    _guarded("mail_domain", TEXT),
    Attribute("kill_delay", NUMBER, "30"),
    _guarded("acl_logic_or", FLAG),
    _guarded("acl_group_sloppy", FLAG),
    Attribute("keep_completed", NUMBER, "300"),
    _guarded("submit_hosts", LIST),
    _guarded("allow_node_submit", FLAG, "True"),
    *_kept(FLAG, "allow_proxy_user"),
    _guarded("auto_node_np", FLAG),
    *_kept(NUMBER, "log_file_max_size log_file_roll_depth log_keep_days"),
    _guarded("next_job_number", NUMBER),
    _guarded("extra_resc", LIST),
    *_kept(TEXT, "server_name"),
    _guarded("accounting_keep_days", NUMBER),
    _guarded("display_job_server_suffix", FLAG, "True"),
    *_kept(TEXT, "job_suffix_alias"),
    _guarded("mail_subject_fmt", TEXT),
    _guarded("mail_body_fmt", TEXT),
    *_kept(NUMBER, "np_default job_force_cancel_time"),
    _guarded("max_job_array_size", NUMBER),
    _guarded("max_slot_limit", NUMBER),
    *_kept(FLAG, "record_job_info record_job_script moab_array_compatible"),
    _guarded("no_mail_force", FLAG),
    _guarded("max_user_queuable", NUMBER),
    _guarded("automatic_requeue_exit_code", NUMBER),
    *_kept(NUMBER, "nppcu"),
    _guarded("job_exclusive_on_use", FLAG),
    Attribute("exit_code_canceled_job", NUMBER, least=-999, managers_only=True),
    *_kept(NUMBER, "timeout_for_job_delete timeout_for_job_requeue"),
    *_kept(FLAG, "note_append_on_error"),
    *_kept(
        NUMBER,
        """idle_slot_limit min_threads max_threads thread_idle_seconds job_start_timeout
        job_log_file_max_size job_log_file_roll_depth job_log_keep_days clone_batch_size
        clone_batch_delay lock_file_update_time lock_file_check_time tcp_incoming_timeout
        email_batch_seconds job_full_report_time job_sync_timeout system_cost""",
    ),
    *_kept(
        FLAG,
        """use_jobs_subdirs copy_on_rerun pass_cpuclock legacy_vmem dont_write_nodes_file
        ghost_array_recovery cgroup_per_task interactive_jobs_can_roam job_must_report
        disable_automatic_requeue cray_enabled sched_min_interval gres_modifiers_enabled""",
    ),
    *_kept(
        LIST,
        """acl_user_hosts acl_group_hosts authorized_users node_submit_exceptions gres_modifiers
        checkpoint_defaults""",
    ),
    *_kept(
        TEXT,
        """lock_file checkpoint_dir sched_version credential_lifetime default_gpu_mode
        sendmail_path mail_uid net_counter""",
    ),
    _guarded("max_user_jobs", NUMBER, "2000000"),
    _guarded("max_user_megabytes", NUMBER, "2048"),
    _guarded("admin_hosts", LIST),
    _guarded("barred_users", LIST),
    _guarded("barred_hosts", LIST),
    _guarded("host_aliases", LIST),
    _guarded("path_map", LIST),
    _guarded("operator_mail", LIST, "root"),
    Attribute("dialect", TEXT, "torque", choices=("torque", "pbspro"), managers_only=True),
    _guarded("node_grace_period", NUMBER, "300"),
    _guarded("history_days", NUMBER, "30"),
    _guarded("history_megabytes", NUMBER, "512"),
    *SERVER_POLICY,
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
    *_kept(FLAG, "route_held_jobs route_waiting_jobs"),
    *_kept(NUMBER, "route_retry_time route_lifetime"),
    *_kept(FLAG, "is_transit alt_router ghost_queue rendezvous_retry"),
    *_kept(NUMBER, "checkpoint_min max_report"),
    *_kept(TEXT, "checkpoint_dir checkpoint_defaults features_required required_login_property"),
    *_kept(RESOURCES, "req_information_max req_information_min req_information_default"),
    *QUEUE_POLICY,
    Attribute("enabled", FLAG),
    Attribute("started", FLAG),
)

NODE_ATTRIBUTES = table(
    Attribute("state", LIST),
    Attribute("np", NUMBER, "1", least=1),
    _guarded("properties", LIST),
    Attribute("note", TEXT),
    Attribute("gpus", NUMBER),
    *_kept(NUMBER, "mom_service_port mom_manager_port mics num_node_boards num_numa_nodes"),
    *_kept(TEXT, "numa_board_str numa_gpu_node_str TTL acl requestid"),
    # The node reports these itself. They appear in a dump, so setting them is no error.
    *_kept(TEXT, "status jobs gpu_status power_state ntype"),
)


class Configured(Record, frozen=True, dict=True, gc=True):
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

    # Each submission reads some fifty settings.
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


class ServerSettings(Configured, frozen=True):
    ATTRIBUTES: ClassVar[dict[str, Attribute]] = SERVER_ATTRIBUTES
    declared: tuple[str, ...] = ()  # the settings that the inventory named when last applied
    nodes_file: str = ""  # the hash of the nodes file's content when last applied
    restored: str = ""  # the text of `server_priv/restored` at the last restore
    skipped: tuple[tuple[int, int], ...] = ()  # job numbers that restores passed over: [from, to)

    @property
    def key(self) -> str:
        return "server"


class Queue(Configured, frozen=True):
    ATTRIBUTES: ClassVar[dict[str, Attribute]] = QUEUE_ATTRIBUTES
    name: str = ""
    position: int = 0  # queues are listed in the order of their creation
    modified_at: float = 0.0

    @property
    def key(self) -> str:
        return self.name

    @property
    def routes(self) -> bool:
        return self.text("queue_type") == "Route"
