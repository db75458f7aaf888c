"""The definitions of the controller's other verbs: local, packages, rollout and run."""

from torsion.admin.definitions.common import ASK_BECOME_PASS, INVENTORY, with_short_help
from torsion.commands.framework.definition import Command, Option

HOSTS_AT_ONCE = 32
ROLLOUT_TIMEOUT_SECONDS = 600

_DIR = Option(
    "--dir",
    "the cluster's directory (default: ~/.local/state/torsion-local, or for root "
    "/var/lib/torsion-local)",
    "DIR",
)
_HOSTS = (
    "HOSTS is names, groups, node* or node[1-5,8], with commas between. !X leaves hosts out, and "
    "&X narrows the list."
)


def _ssh_options(timeout: str) -> tuple[Option, ...]:
    return (
        INVENTORY,
        ASK_BECOME_PASS,
        Option("-f --forks", f"hosts at a time (default: {HOSTS_AT_ONCE})", "N"),
        Option("-t --timeout", f"give a host up after this long (default: {timeout})", "SECONDS"),
        Option("--json", "print each host's result as JSON"),
    )


_LOCAL_UP = Command(
    name="torsion local up",
    summary="start whatever is not running, and return when jobs can run",
    operands="",
    description="""\
Starts whatever is not running, and returns when jobs can run. It needs redis-server on PATH.""",
    options=(
        _DIR,
        Option("--nodes", "node1 to nodeN (default: as last time, or at first 2)", "N"),
        Option("--np", "slots on each node (default: as last time, or at first 4)", "K"),
        Option("--libtorque", "also serve programs linked against libtorque, from now on"),
        Option("--no-libtorque", "stop serving them, since only one cluster on a machine can"),
    ),
    examples=(("torsion local up --nodes 3 --np 4", "Start three nodes of four slots."),),
    entry_point="torsion.admin.controller.local.verb:up",
)

_LOCAL_ENV = Command(
    name="torsion local env",
    summary="print the environment variables that point the commands at it",
    operands="",
    description="""\
Prints the shell commands that point qsub and the other commands at this cluster.""",
    options=(_DIR,),
    examples=(('eval "$(torsion local env)"', "Use the cluster in this shell."),),
    entry_point="torsion.admin.controller.local.verb:env",
)

_LOCAL_STATUS = Command(
    name="torsion local status",
    summary="print the name and id of each running process",
    operands="",
    description="""\
Prints the name and the process id of each daemon that is running.""",
    options=(_DIR,),
    examples=(("torsion local status", "Show what runs."),),
    entry_point="torsion.admin.controller.local.verb:status",
)

_LOCAL_DOWN = Command(
    name="torsion local down",
    summary="stop it and its jobs, and keep its data",
    operands="",
    description="""\
Stops the cluster and its jobs. Its data stays, so the next `torsion local up` has the same
queues and jobs.""",
    options=(_DIR,),
    examples=(("torsion local down", "Stop the cluster."),),
    entry_point="torsion.admin.controller.local.verb:down",
)

_LOCAL = Command(
    name="torsion local",
    summary="run a cluster on this machine, without root or systemd",
    operands="",
    description="""\
Runs a whole cluster on this machine, in one directory, without root or systemd. It has the same
daemons as a real one.""",
    options=(),
    examples=(
        ("torsion local up", "Start it."),
        ('eval "$(torsion local env)"', "Use it in this shell."),
    ),
    verbs=(_LOCAL_UP, _LOCAL_ENV, _LOCAL_STATUS, _LOCAL_DOWN),
)

_PACKAGES = Command(
    name="torsion packages",
    summary="build the self-extracting packages",
    operands="",
    description="""\
Builds the server, mom and clients packages, and their SHA256SUMS. A package is a shell script
that installs Torsion's code on a host that has only Python.""",
    options=(
        Option("-o --output", "where to write them (default: dist)", "DIR"),
        Option(
            "--arch",
            "the hosts' processor, as `uname -m` names it (default: this machine's)",
            "ARCH",
        ),
        Option("--python", "only for this Python; may be repeated (default: all supported)", "3.N"),
    ),
    examples=(("torsion packages --arch aarch64", "Build them for ARM hosts."),),
    entry_point="torsion.admin.controller.packages.verb:run",
)

_ROLLOUT = Command(
    name="torsion rollout",
    summary="install the packages on many hosts at once",
    operands="[HOSTS]",
    description=f"""\
Installs the packages on the inventory's hosts over SSH, without a playbook. {_HOSTS} The
default is all.

The exit status is 1 if a host fails. --retry then takes only those that did.""",
    options=(
        Option("--from", "send what `torsion packages` wrote there (default: build them)", "DIR"),
        Option("--retry", "only the hosts that failed, or were not reached before an interruption"),
        Option("--restart", "restart the daemons whose code changes, the server's first"),
        Option("--stage", "install beside the release in use, and do not switch"),
        Option("--check", "say which hosts would change, and change nothing"),
        Option("--destdir", "install under DIR on each host, not /", "DIR"),
        *_ssh_options(str(ROLLOUT_TIMEOUT_SECONDS)),
    ),
    examples=(("torsion rollout pbs_nodes --restart", "Bring the nodes to this release."),),
    entry_point="torsion.admin.controller.rollout:run",
)

_RUN = Command(
    name="torsion run",
    summary="run a command on many hosts, and group equal output",
    operands="HOSTS -- COMMAND...",
    description=f"""\
Runs a command on the inventory's hosts over SSH, and shows equal results once. {_HOSTS}

A COMMAND of one quoted word is a line for sh. Several words arrive as they are.

The exit status is 1 unless the command succeeds on every host.""",
    options=(
        Option("-b --become", "run it as root, not as Ansible's login"),
        *_ssh_options("never"),
    ),
    examples=(("torsion run pbs_nodes -- systemctl is-active pbs_mom", "See where pbs_mom runs."),),
    entry_point="torsion.admin.controller.run:run",
    dashes_apart=True,
)

VERBS = with_short_help(_LOCAL, _PACKAGES, _ROLLOUT, _RUN)
