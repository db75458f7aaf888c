"""The table of all inventory variables.

The inventory check takes the names from here. `scripts/generate_ansible_docs.py` makes the tables
of docs/reference/inventory.md, and each host role's argument spec and README, from it. Run that
script after a change.
"""

from torsion.admin.controller.inventory.service_variables import (
    SERVICES_CLUSTER_WIDE,
    SERVICES_PER_HOST,
)
from torsion.admin.controller.inventory.variable import Variable

PER_HOST = (
    Variable(
        "pbs_np",
        "int",
        ("queues",),
        "The number of job slots. `np` means the same.",
        if_unset="required on a node",
    ),
    Variable(
        "pbs_gpus",
        "int",
        ("queues",),
        "The number of GPUs. A node hands out only those that pbs_mom finds. `gpus` means the"
        " same.",
        default=0,
    ),
    Variable(
        "pbs_properties",
        "list",
        ("queues",),
        "Labels that a job can ask for with `-l nodes=1:LABEL`. `properties` means the same.",
    ),
    Variable(
        "pbs_resources_available",
        "dict",
        ("queues",),
        "What the node has of each of `pbs_resources`, such as `{scratch: 2tb, switch: s1}`.",
    ),
    Variable(
        "pbs_node_attributes",
        "dict",
        ("queues",),
        "Which jobs the node takes: its `queue`, `sharing`, `max_running` and `no_multinode_jobs`."
        " See [Node](qmgr.md#node).",
    ),
    Variable(
        "pbs_address",
        "str",
        ("base", "redis", "ssh"),
        "The IP address at which the other hosts reach this one. By default the controller "
        "resolves `ansible_host`, or else the host's name. A cluster of one machine uses "
        "loopback.",
        if_unset="resolved",
    ),
    Variable(
        "pbs_aliases",
        "list",
        ("queues", "ssh", "web"),
        "Further names of the host. List the host's own `hostname` here if it differs from "
        "its name in the inventory.",
    ),
    Variable(
        "pbs_packages",
        "list",
        ("base",),
        "Further packages of the distribution to install, such as `openmpi-bin`.",
    ),
    Variable(
        "pbs_mpi", "list", ("base",), "The MPI libraries to install: `openmpi`, `mpich` or both."
    ),
    Variable(
        "pbs_hide_local_home",
        "bool",
        ("shared_home", "site_services"),
        "Whether the [shared `/home`](../operators/site-services.md#shared-home), or one from "
        "`pbs_mounts`, may cover files that this host has in its own `/home`.",
        default=False,
    ),
    Variable(
        "pbs_undelivered_keep_days",
        "int",
        ("retention",),
        "How many days a node keeps job output that it could not deliver, which may be the "
        "only copy. With 0 it keeps all.",
        default=0,
    ),
    Variable(
        "pbs_mom_config",
        "dict",
        ("mom",),
        "[The options of pbs_mom](mom-config.md) without the `$`, such"
        " as `{tmpdir: /scratch}`. Give a list of values to repeat an option.",
    ),
    Variable(
        "pbs_mom_scripts",
        "dict",
        ("mom",),
        "Scripts to install in `mom_priv`, such as `{prologue: ../scripts/prologue}`. Paths "
        "start at the inventory's directory. The names are Torque's `prologue` and `epilogue`"
        " with their suffixes, and `node_check` for a health check. `site.yml` removes a "
        "script that you drop, and puts back any file that the script had replaced.",
    ),
    Variable(
        "pbs_job_environment",
        "dict",
        ("mom",),
        "The environment variables that every job starts with.",
        if_unset="`PATH` and `LANG`",
    ),
    Variable(
        "pbs_ssh_needs_job",
        "bool",
        ("ssh",),
        "Whether a user may log in over SSH only while they have a job on the node. The "
        "session then joins that job. This has no effect on a head or a client.",
        default=False,
    ),
    Variable(
        "pbs_ssh_admins",
        "list",
        ("ssh",),
        "The users who are exempt from `pbs_ssh_needs_job`, besides root and the account that"
        " Ansible logs in as.",
    ),
    *SERVICES_PER_HOST,
)

CLUSTER_WIDE = (
    Variable(
        "pbs_queues",
        "raw",
        ("queues",),
        "The queues, each with its attributes. See [Queues and the "
        "server](inventory.md#queues-and-the-server).",
        if_unset="`batch`, with no limits",
    ),
    Variable(
        "pbs_resources",
        "raw",
        ("queues",),
        "The resources that the site defines, such as `{scratch: {type: size, flag: nh}}`.",
    ),
    Variable(
        "pbs_accounts",
        "raw",
        ("queues",),
        "The accounts and their members, such as `{chem: {users: [ana], groups: [lab]}}`.",
    ),
    Variable(
        "pbs_qos",
        "raw",
        ("queues",),
        "The service levels, such as `{high: {priority: 5, cost_factor: 2}}`.",
    ),
    Variable(
        "pbs_reservations",
        "raw",
        ("queues",),
        "The standing reservations, such as `{class: {days: tue, nodes: lab, groups: students}}`.",
    ),
    Variable(
        "pbs_server_attributes",
        "dict",
        ("queues",),
        "Any attributes of the server or the scheduler.",
        if_unset="`scheduling: true`",
    ),
    Variable(
        "pbs_default_queue",
        "str",
        ("queues",),
        "The queue for jobs that name none.",
        if_unset="the first queue",
    ),
    Variable(
        "pbs_managers",
        "list",
        ("queues",),
        "The users with a manager's rights. Write `user@host`, or `user` for that user on the"
        " head. A user may be `carol@ad.example.com` or `AD\\carol`; see [Access "
        "lists](../operators/access.md#access-lists).",
    ),
    Variable(
        "pbs_operators",
        "list",
        ("queues",),
        "The users with an operator's rights, written as in `pbs_managers`.",
    ),
    Variable(
        "pbs_users",
        "raw",
        ("base", "ssh"),
        "The accounts that every host gets. See [Users](inventory.md#users).",
    ),
    Variable(
        "pbs_groups",
        "raw",
        ("base",),
        "The groups that every host gets, such as `{chemistry: {gid: 3000}}`.",
    ),
    Variable(
        "pbs_shared_dirs",
        "list",
        ("mom", "ssh"),
        "Directories that all hosts already mount. Job output under them is written in place,"
        " and a node that loses one of them takes itself out of service.",
    ),
    Variable(
        "pbs_shared_home",
        "bool",
        ("shared_home",),
        "Whether the head exports `/home` over NFS and the other hosts mount it. It then "
        "counts among `pbs_shared_dirs`. This cannot be used with three heads.",
        default=False,
    ),
    Variable(
        "pbs_local_accounts",
        "bool",
        ("base",),
        "Whether Torsion creates the accounts. Set it to false if they come from a directory "
        "service such as LDAP.",
        default=True,
    ),
    Variable(
        "pbs_slurm_commands",
        "bool",
        ("base",),
        "Whether the hosts get `sbatch` and Slurm's other commands. A host on which Slurm is "
        "installed keeps Slurm's own in any case.",
        default=True,
    ),
    Variable(
        "pbs_chrony",
        "bool",
        ("chrony",),
        "Whether chrony keeps the hosts' clocks synchronized.",
        default=False,
    ),
    Variable(
        "pbs_time_servers",
        "list",
        ("chrony",),
        "The NTP servers from which chrony gets the time.",
        if_unset="the distribution's",
    ),
    *SERVICES_CLUSTER_WIDE,
    Variable(
        "pbs_domain",
        "str",
        ("queues", "ssh", "web"),
        "A DNS domain. Each host gets the alias `NAME.DOMAIN`.",
    ),
    Variable(
        "pbs_server_name",
        "str",
        ("base",),
        "The suffix of job ids, and the name of the file that holds the secret.",
        if_unset="the first head's name",
    ),
    Variable(
        "pbs_qsub_config",
        "dict",
        ("client",),
        "The lines of `torque.cfg`, such as `{SUBMITFILTER: /usr/local/sbin/filter}`.",
    ),
    Variable(
        "pbs_sendmail",
        "str",
        ("base",),
        "The program on the head that sends mail.",
        default="/usr/sbin/sendmail",
    ),
    Variable(
        "pbs_log_keep_days",
        "int",
        ("base",),
        "How many days the daemons keep their logs. With 0 they keep all.",
        default=30,
    ),
    Variable(
        "pbs_accounting_keep_days",
        "int",
        ("queues",),
        "How many days the server keeps its accounting files.",
        if_unset="all are kept",
    ),
    Variable(
        "pbs_web",
        "bool",
        ("web",),
        "Whether each head runs the Job Manager and the REST API.",
        default=False,
    ),
    Variable(
        "pbs_web_port",
        "int",
        ("web",),
        "The HTTPS port of the Job Manager and the REST API.",
        default=8443,
    ),
    Variable(
        "pbs_web_url",
        "str",
        ("web",),
        "The address that people's browsers use.",
        if_unset="`https://HEAD:PORT` of the first head",
    ),
    Variable(
        "pbs_web_certificate",
        "str",
        ("web",),
        "The path, on the head, of your own TLS certificate.",
        if_unset="one from the cluster's authority",
    ),
    Variable(
        "pbs_web_key",
        "str",
        ("web",),
        "The path, on the head, of the private key for `pbs_web_certificate`.",
    ),
    Variable(
        "pbs_web_pam_service",
        "str",
        ("web",),
        "The PAM service on the head that checks passwords for the Job Manager.",
        if_unset="it takes no passwords",
    ),
    Variable(
        "pbs_web_pam_group",
        "str",
        ("web",),
        "A group that torsion_web needs for that PAM service, such as `shadow`.",
    ),
    Variable(
        "pbs_web_proxy_addresses",
        "list",
        ("web",),
        "The addresses or networks of a proxy that may name the Job Manager's users.",
        if_unset="no proxy is trusted",
    ),
    Variable(
        "pbs_web_proxy_secret",
        "str",
        ("web",),
        "The path, on the head, of a file with the secret that this proxy sends.",
    ),
    Variable(
        "pbs_redis_port",
        "int",
        ("base", "redis"),
        "The port of Redis on the head. With three heads, Sentinel takes the next port.",
        default=15001,
    ),
    Variable(
        "pbs_secret",
        "str",
        (),
        "The [cluster's secret](../operators/security.md#the-secret), if you keep it among "
        "your vaulted variables.",
        if_unset="read from a file",
    ),
    Variable(
        "pbs_replace_secret",
        "bool",
        (),
        "Give this once to `site.yml`, with `-e`, to move all hosts to a new secret.",
        default=False,
    ),
    Variable(
        "pbs_test_jobs",
        "bool",
        ("smoke_test",),
        "Whether `site.yml` ends by running a job on each node, and going between nodes over SSH.",
        default=True,
    ),
    Variable(
        "pbs_test_user",
        "str",
        ("smoke_test",),
        "The user of those jobs. Name another if sshd admits only certain users or groups.",
        default="nobody",
    ),
)
