"""The definition of `torsion` and its verbs: options, help and entry points, but no code.

Every host has all of these, so its help and man pages also describe the verbs that it lacks.
"""

from torsion.admin.definitions import controller, heads, host, inventory, user
from torsion.admin.definitions.common import SHORT_HELP
from torsion.commands.framework.definition import Command

_VERBS = (*user.VERBS, *host.VERBS, *heads.VERBS, *inventory.VERBS, *controller.VERBS)

TORSION = Command(
    name="torsion",
    summary="set up, check and run a cluster",
    operands="",
    description="""\
Sets up and runs a cluster. Any user may run why, balance, token and web. The verbs that read or
edit the inventory run on the controller, which is the machine where pip installed torsion.

'torsion VERB --help' and 'man torsion-VERB' describe a verb. The exit status is 2 for a wrong
option or operand.""",
    options=(SHORT_HELP,),
    examples=(
        ("torsion why 41", "Say why job 41 waits."),
        ("torsion doctor", "Check the cluster."),
        ("torsion local up", "Start a trial cluster on this machine."),
    ),
    verbs=tuple(sorted(_VERBS, key=lambda verb: verb.name)),
    page_per_verb=True,
)
