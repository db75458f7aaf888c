"""What the definitions of several `torsion` verbs share."""

from dataclasses import replace

from torsion.commands.framework.definition import Command, Option

SHORT_HELP = Option("--help -h", "show this help", hidden=True)
INVENTORY = Option(
    "-i --inventory", "the inventory; may be repeated (default: that of ansible.cfg)", "PATH"
)
ASK_BECOME_PASS = Option("-K --ask-become-pass", "ask for sudo's password on the hosts")
HERE = Option(
    "--here",
    "ask this machine's trqauthd, and not the head's over SSH (the default after `torsion local "
    "env`)",
)
SELECTION = (
    "WHAT limits it to `server [ATTRIBUTE]`, `queue [NAME [ATTRIBUTE]]` or "
    "`node [NAME [ATTRIBUTE]]`."
)


def with_short_help(*verbs: Command) -> tuple[Command, ...]:
    """Returns the verbs with -h for --help, which Torque's commands cannot have."""
    return tuple(
        replace(verb, options=(*verb.options, SHORT_HELP), verbs=with_short_help(*verb.verbs))
        for verb in verbs
    )
