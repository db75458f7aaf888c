"""The attributes that OpenPBS and PBS Pro have, and Torque does not."""

import re

from torsion.model.cluster.attributes import Attribute, AttributeKind, ignored, refused

_FLAG, _NUMBER, _TEXT = AttributeKind.FLAG, AttributeKind.NUMBER, AttributeKind.TEXT
_LIST, _RESOURCES = AttributeKind.LIST, AttributeKind.RESOURCES
QSUB_DEFAULTS = "default_qsub_arguments"
_NO_KERBEROS = "a user is known by the account on the submitting host, so leave it out"
_SHARING = (
    "default_shared", "default_excl", "default_exclhost", "force_excl", "force_exclhost",
    "ignore_excl",
)  # fmt: skip

# Each pair is one setting under two names, so setting either unsets the other.
_PAIRS = {
    "node_fail_requeue": "node_grace_period",
    "max_array_size": "max_job_array_size",
    "job_history_duration": "history_days",
}
TWINS = _PAIRS | {ours: theirs for theirs, ours in _PAIRS.items()}
# A node's attributes that are stored under Torque's names.
NODE_SYNONYMS = {
    "resources_available.ncpus": "np",
    "resources_available.ngpus": "gpus",
    "comment": "note",
}


def _sharing(text: str) -> str:
    if text.lower() not in _SHARING:
        raise ValueError(f"choose one of {', '.join(_SHARING)}")
    return text.lower()


def _options(text: str) -> str:
    if not re.match("-[A-Za-z]", text.strip()):
        raise ValueError('write options of qsub, as in "-V -j oe"')
    return text.strip()


def _long_number(text: str) -> str:
    if not re.fullmatch("-?[0-9]{1,19}", text):
        raise ValueError("write a whole number")
    return str(int(text))


PRO_SERVER = (
    Attribute("default_chunk", _RESOURCES),
    Attribute("node_fail_requeue", _NUMBER, least=-999_999_999),
    Attribute("max_array_size", _NUMBER),
    Attribute("job_history_enable", _FLAG, "True", managers_only=True),
    Attribute("job_history_duration", AttributeKind.DURATION, managers_only=True),
    Attribute(QSUB_DEFAULTS, _TEXT, parse=_options),
    Attribute("node_group_enable", _FLAG),
    Attribute("node_group_key", _LIST),
    *ignored(
        _FLAG,
        """flatuid resv_enable eligible_time_enable provision_enable power_provisioning
        show_hidden_attribs clear_topjob_estimates_enable acl_host_moms_enable has_runjob_hook
        acl_resv_host_enable acl_resv_group_enable acl_resv_user_enable""",
    ),
    *(
        Attribute(name, _NUMBER, effective=False, parse=_long_number)
        for name in ("pbs_license_min", "pbs_license_max", "max_job_sequence_id")
    ),
    *ignored(
        _NUMBER,
        """pbs_license_linger_time max_concurrent_provision resend_term_delay rpp_retry
        rpp_highwater rpp_max_pkt_check reserve_retry_time reserve_retry_init reserve_retry_cutoff
        python_restart_max_hooks python_restart_max_objects sync_mom_hookfiles_timeout
        python_gc_min_interval""",
    ),
    *ignored(
        _TEXT,
        """mailer pbs_license_info pbs_license_file_location license_count job_sort_formula
        default_qdel_arguments provision_timeout resv_post_processing_time
        job_requeue_timeout python_restart_min_interval jobscript_max_size est_start_time_freq
        cred_renew_tool cred_renew_period cred_renew_cache_period require_cred""",
    ),
    *ignored(
        _LIST,
        """pnames acl_resv_hosts acl_resv_groups acl_resv_users acl_krb_realms
        acl_krb_submit_realms restrict_res_to_release_on_suspend""",
    ),
    *(
        refused(name, _FLAG, _NO_KERBEROS, "False")
        for name in ("require_cred_enable", "acl_krb_realm_enable", "cred_renew_enable")
    ),
    refused("single_signon_password_enable", _FLAG, _NO_KERBEROS, "False"),
)

PRO_QUEUE = (
    Attribute("default_chunk", _RESOURCES),
    Attribute("max_array_size", _NUMBER),
    Attribute("node_group_key", _LIST),
    *ignored(_NUMBER, "backfill_depth"),
    *ignored(_TEXT, "partition require_cred"),
    *ignored(_FLAG, "hasnodes"),
    refused("require_cred_enable", _FLAG, _NO_KERBEROS, "False"),
)

# These say which jobs may use a node.
NODE_RULES = (
    Attribute("queue", _TEXT, managers_only=True),
    Attribute("sharing", _TEXT, managers_only=True, parse=_sharing),
    Attribute("max_running", _NUMBER, least=1),
    Attribute("no_multinode_jobs", _FLAG, managers_only=True),
)
PRO_NODE = (
    Attribute("resources_available", _RESOURCES),
    Attribute("comment", _TEXT),
    *NODE_RULES,
    *ignored(_LIST, "Mom pnames"),
    *ignored(_NUMBER, "Port pcpus Priority vnode_pool in_multivnode_host license_info"),
    *ignored(_FLAG, "resv_enable provision_enable power_provisioning poweroff_eligible no_tasks"),
    *ignored(
        _TEXT,
        """Host pbs_version partition current_aoe current_eoe license last_state_change_time
        last_used_time""",
    ),
    *(
        refused(name, _NUMBER, f"set {name} on a queue, and tie the node to it with queue")
        for name in ("max_user_run", "max_group_run")
    ),
)
