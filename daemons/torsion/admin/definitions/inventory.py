"""The definitions of the `torsion` verbs that write an inventory, on the controller."""

from torsion.admin.definitions.common import (
    ASK_BECOME_PASS,
    HERE,
    INVENTORY,
    SELECTION,
    with_short_help,
)
from torsion.commands.framework.definition import Command, Option

_DRY_RUN = Option("-n --dry-run", "check and show the edit, and write nothing")
_ONLY_INVENTORY = "Only the inventory is edited. A playbook then changes the cluster."
_NAMES = "Each NAME is a host's name, or a range such as 'node[06:09]'."

_INIT = Command(
    name="torsion init",
    summary="write a site directory, from which Ansible installs a cluster",
    operands="DIR",
    description="""\
Writes ansible.cfg, site.yml and two example inventories into DIR, which is created if it does
not exist. It replaces no file.""",
    options=(),
    examples=(("torsion init cluster", "Start a site in ./cluster."),),
    entry_point="torsion.admin.controller.init:run",
)

_IMPORT = Command(
    name="torsion import",
    summary="make the inventory from the files of Torque, OpenPBS, Maui or Slurm",
    operands="",
    description="""\
Makes an inventory from the settings and nodes of a Torque or OpenPBS server, or from slurm.conf,
and lists what it could not carry over. Run it in a directory from `torsion init`. It replaces
inventory/hosts.yml, and keeps a copy if you had edited that.

--maui adds Maui's policy to that import. By itself, it edits the inventory that is here.""",
    options=(
        Option("--qmgr", "what `qmgr -c 'p s'` printed", "DUMP"),
        Option("--nodes", "server_priv/nodes, or what `qmgr -c 'p n @default'` printed", "FILE"),
        Option("--maui", "Maui's maui.cfg", "FILE"),
        Option("--slurm", "Slurm's slurm.conf, in place of --qmgr and --nodes", "FILE"),
        Option("--server", "the head's name; --qmgr needs it", "HOST"),
        Option("--hosts", "the head's /etc/hosts, for addresses and aliases", "FILE"),
        _DRY_RUN,
    ),
    examples=(
        ("torsion import --qmgr dump --nodes nodes --server head", "Import Torque or OpenPBS."),
        ("torsion import --maui maui.cfg", "Add Maui's policy to the inventory."),
        ("torsion import --slurm slurm.conf", "Import Slurm."),
    ),
    entry_point="torsion.admin.controller.importing.verb:run",
)

_CAPTURE = Command(
    name="torsion capture",
    summary="write what qmgr changed back into the inventory",
    operands="[WHAT...]",
    description=f"""\
Writes what was changed with qmgr into the inventory, so that site.yml keeps it. {SELECTION}""",
    options=(
        INVENTORY,
        HERE,
        ASK_BECOME_PASS,
        _DRY_RUN,
    ),
    examples=(
        ("torsion capture", "Keep every change."),
        ("torsion capture queue gpu -n", "Show the edit for one queue."),
    ),
    entry_point="torsion.admin.controller.drift.capture:run",
)

_NODE_ADD = Command(
    name="torsion node add",
    summary="list hosts in pbs_nodes",
    operands="NAME...",
    description=f"""\
Lists hosts in pbs_nodes. {_NAMES}""",
    options=(
        Option("--address", "the ansible_host of one host whose name does not resolve", "ADDRESS"),
        Option("--alias", "a further name of one host; may be repeated", "NAME"),
        Option("--np", "job slots (default: the group's)", "N"),
        Option("--gpus", "GPUs (default: the group's)", "N"),
        Option("--properties", "node properties (default: the group's)", "A,B"),
        Option("--group", "a group within pbs_nodes to put them in", "GROUP"),
        INVENTORY,
        _DRY_RUN,
    ),
    examples=(("torsion node add 'node[06:09]' --np 32", "Add four nodes of 32 slots."),),
    entry_point="torsion.admin.controller.editing.node:add",
)

_NODE_REMOVE = Command(
    name="torsion node remove",
    summary="take hosts out of pbs_nodes",
    operands="NAME...",
    description=f"""\
Takes hosts out of pbs_nodes. {_NAMES}""",
    options=(
        INVENTORY,
        _DRY_RUN,
    ),
    examples=(("torsion node remove node3", "Take node3 out of the inventory."),),
    entry_point="torsion.admin.controller.editing.node:remove",
)

_NODE = Command(
    name="torsion node",
    summary="add a node to the inventory, or remove one",
    operands="",
    description=f"""\
Adds compute nodes or removes them. {_ONLY_INVENTORY}""",
    options=(),
    examples=(("torsion node add node6 --np 16", "Add a node of 16 slots."),),
    verbs=(_NODE_ADD, _NODE_REMOVE),
)

_QUEUE_ADD = Command(
    name="torsion queue add",
    summary="add a queue, enabled and started",
    operands="NAME [ATTRIBUTE=VALUE...]",
    description="""\
Adds a queue, enabled and started. Its attributes are written as qmgr takes them.""",
    options=(
        Option("--default", "make it the default queue"),
        INVENTORY,
        _DRY_RUN,
    ),
    examples=(
        ("torsion queue add short resources_max.walltime=2:00:00", "Add a queue for short jobs."),
    ),
    entry_point="torsion.admin.controller.editing.queue:add",
)

_QUEUE_REMOVE = Command(
    name="torsion queue remove",
    summary="remove a queue",
    operands="QUEUE",
    description="""\
Removes a queue to which no other queue routes. To remove the default queue, name another with
--default.""",
    options=(
        Option("--default", "the default queue from now on", "QUEUE"),
        INVENTORY,
        _DRY_RUN,
    ),
    examples=(("torsion queue remove short --default batch", "Remove the default queue."),),
    entry_point="torsion.admin.controller.editing.queue:remove",
)

_QUEUE = Command(
    name="torsion queue",
    summary="add a queue to the inventory, or remove one",
    operands="",
    description=f"""\
Adds a queue or removes one. {_ONLY_INVENTORY}""",
    options=(),
    examples=(("torsion queue add long Priority=10", "Add a queue of low priority."),),
    verbs=(_QUEUE_ADD, _QUEUE_REMOVE),
)

VERBS = with_short_help(_INIT, _IMPORT, _CAPTURE, _NODE, _QUEUE)
