"""The part of the smoke test in which a job goes from one node to another over SSH.

The job's output goes nowhere, since its delivery may need SSH too. So its exit status gives the
cause.
"""

from collections.abc import Sequence

_FIRST_STATUS = 70
_RUN_SITE = "run site.yml on both nodes"
# What ssh prints, and what that means.
_CAUSES = (
    ("Could not resolve", f"the name is unknown; {_RUN_SITE}"),
    ("Host key verification failed", f"the host's certificate is not trusted; {_RUN_SITE}"),
    (
        "Permission denied",
        f"sshd refuses the user; {_RUN_SITE}, and follow its warnings. If AllowUsers or"
        " AllowGroups shuts out this user alone, name another in pbs_test_user",
    ),
    ("connect to host", "sshd does not answer; check it, and the firewall's port 22"),
    ("", "the connection was closed; see sshd's journal there"),
)
# MPI's ranks are started with the same command.
_SSH = "${TORSION_SSH_COMMAND:-/usr/bin/ssh -F /etc/ssh/ssh_config -oUserKnownHostsFile=none}"
_OPTIONS = "-n -oBatchMode=yes -oConnectTimeout=60"


def ring(nodes: Sequence[str]) -> list[tuple[str, str]]:
    """Returns hops in which each node is once the client and once the server."""
    return list(zip(nodes, [*nodes[1:], *nodes[:1]], strict=True)) if len(nodes) > 1 else []


def command(target: str) -> tuple[str, ...]:
    """Only ssh itself exits with 255. The shell of `nobody` exits with 1, after the login."""
    cases = "".join(
        f'*"{words}"*) exit {_FIRST_STATUS + index};; ' for index, (words, _) in enumerate(_CAUSES)
    )
    hop = f'said=$({_SSH} {_OPTIONS} -- "$0" true 2>&1)'
    script = f"{hop}; [ $? = 255 ] || exit 0; case $said in {cases}esac"
    return "/bin/sh", "-c", script, target


def cause(exit_status: int | None) -> str:
    """Returns nothing for a status that the command does not give."""
    return dict(enumerate((text for _, text in _CAUSES), _FIRST_STATUS)).get(exit_status or 0, "")
