"""The program behind a node's aux/launcher, which needs no daemon. Its first argument is the home.

HOST WORD...     as rsh, but inside this job's part on HOST: for MPI and pbs_tmrsh
--arrive PACKED  what ssh runs on HOST to do that
--task-manager   what a supervisor starts to serve its part's PBS_MOMPORT
--admit          for pam_exec: succeeds if PAM_USER has a job here
--gate           for sshd's ForceCommand: runs the session inside the user's newest job
"""

import os
import pwd
import shlex
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from torsion.commands.steps import job_socket
from torsion.commands.torque.node import remote_exec
from torsion.commands.torque.node.remote_exec import RemoteExec, print_error
from torsion.model.cluster.account_names import may_mean
from torsion.model.cluster.hostnames import short_name
from torsion.model.errors import listed
from torsion.protocol.attach import LAUNCHER, RUNS_DIRECTORY, SOCKET_SUFFIX, Attach
from torsion.protocol.client.node_queries import RunLocation

_NO_JOB = "Access denied: {user} has no job on this node. For a shell on a node, use qsub -I."
_NOT_FOUND = 127  # the shell of a host that has no launcher
_TAKE_A_VALUE = ("-l", "-o", "-p", "-i", "-F")
# These describe the process or the ssh session that holds them, not the job.
_NOT_FORWARDED = (b"PWD", b"OLDPWD", b"SHLVL", b"_", b"SSH_", b"TORSION_VARIABLES")


def forwarded_variables() -> dict[bytes, bytes]:
    """As with Torque's task manager, remote ranks find the modules that the script loaded."""
    return {
        name: value
        for name, value in os.environb.items()
        if name not in _NOT_FORWARDED and name[:4] not in _NOT_FORWARDED
    }


def remote_shell(words: list[str]) -> int:
    host = user = ""
    while words and (words[0].startswith("-") or not host):
        word = words.pop(0)
        if word == "-n":
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        elif word in _TAKE_A_VALUE:
            value = words.pop(0) if words else ""
            user = value if word == "-l" else user
        elif not word.startswith("-"):
            named, _, host = word.rpartition("@")  # the user's own name may hold an @
            user = named or user
    if not words:
        return print_error("give a host of the job and a command, as in pbs_tmrsh node2 uptime")
    if user and not may_mean(user, owner := pwd.getpwuid(os.getuid()).pw_name):
        return print_error(f"a job's commands run as its owner, {owner}, and cannot run as {user}")
    try:
        where = remote_exec.locate_part(host)
    except KeyError:
        return print_error("this works only inside a job")
    argv = tuple(map(os.fsencode, words))
    attach = Attach(argv, by_shell=True, variables=forwarded_variables(), name="rsh")
    status = remote_exec.execute(RemoteExec(where, attach))
    if status in (_NOT_FOUND, remote_exec.UNREACHED) and not where.direct:
        _explain_unknown_host(host)
    return status


def _explain_unknown_host(host: str) -> None:
    """This runs only after a failure, since a node may also go by an alias or an address."""
    with suppress(KeyError, OSError):
        nodes = dict.fromkeys(Path(os.environ["PBS_NODEFILE"]).read_text().split())
        if short_name(host.lower()) not in {short_name(node.lower()) for node in nodes}:
            print_error(f"{host} is not in PBS_NODEFILE; the job has {listed(nodes)}")


def newest_run(home: str, uid: int) -> str | None:
    """Returns the user's newest run on this node. A part's socket belongs to the job's owner."""
    owned = []
    for path in Path(home, RUNS_DIRECTORY).glob(f"*{SOCKET_SUFFIX}"):
        with suppress(OSError):
            if (status := path.stat()).st_uid == uid:
                owned.append((status.st_mtime_ns, path.name.removesuffix(SOCKET_SUFFIX)))
    for _, run in sorted(owned, reverse=True):
        with suppress(OSError), job_socket.connect(home, run):
            return run
    return None


def admit(home: str, user: str) -> int:
    with suppress(KeyError):
        if newest_run(home, pwd.getpwnam(user).pw_uid):
            return 0
    print(_NO_JOB.format(user=user))
    return 1


def gate(home: str, command: str) -> int:
    with suppress(ValueError):
        if (words := shlex.split(command))[:-1] == [f"{home}/{LAUNCHER}", "--arrive"]:
            return remote_exec.arrive(words[-1], home)
    if not (run := newest_run(home, os.getuid())):
        print(_NO_JOB.format(user=pwd.getpwuid(os.getuid()).pw_name), file=sys.stderr)
        return 1
    # The job's own PATH and TMPDIR stand, and the session adds what only it knows.
    session = (b"SSH_", b"LC_", b"LANG", b"TERM", b"DISPLAY", b"XAUTHORITY")
    variables = {name: value for name, value in os.environb.items() if name.startswith(session)}
    argv = (os.fsencode(command),) if command else ()
    attach = Attach(argv, by_shell=True, variables=variables, terminal=os.isatty(0), name="ssh")
    return remote_exec.execute(
        RemoteExec(RunLocation(socket.gethostname(), home, run, True), attach)
    )


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    home, *words = sys.argv[1:]
    match words:
        case ["--arrive", packed]:
            sys.exit(remote_exec.arrive(packed, home))
        case ["--task-manager"]:
            from torsion.commands.steps.task_manager import TaskManager  # It is slow to import.

            TaskManager().run()
            sys.exit()
        case ["--admit"]:
            sys.exit(admit(home, os.environ.get("PAM_USER", "")))
        case ["--gate"]:
            sys.exit(gate(home, os.environ.get("SSH_ORIGINAL_COMMAND", "")))
    sys.exit(remote_shell(words))


if __name__ == "__main__":
    main()
