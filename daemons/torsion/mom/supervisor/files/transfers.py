"""Copies files to and from other hosts. All of this runs in a child, as the job's owner."""

import getopt
import os
import re
import stat
import time
from collections.abc import Sequence

from torsion.model.job.spec import Environment
from torsion.mom.supervisor.processes.children import capture_program

_RETRY_SECONDS = (1, 4, 10, 15)
_PERMANENT_ERRORS = (b"No such file or directory", b"Not a directory", b"Directory nonexistent")
# ssh refuses to start with the OpenSSL of an environment module or of conda.
_NOT_FOR_SSH = (b"LD_", b"OPENSSL_")
_SCP_FLAGS = "346ABCOpqRrsTvc:D:F:i:J:l:o:P:S:X:"
_SSH_FLAG_OF = {"-P": "-p"} | {f"-{letter}": f"-{letter}" for letter in "46CcFiJo"}
# scp writes through whatever has the target's name, even another user's link or FIFO. This writes
# through only the user's own, and otherwise renames a new file over it, or prints that file's name.
# It is one line with no ! or single quote, since the user's login shell reads it first.
_RECEIVE = (
    'umask 077; case $to in /*) ;; *) to=./$to;; esac; [ -d "$to" ] && to=$to/$name; '
    'own=$(find "$to" -prune -links 1 "(" -user "$(id -u)" -o -user 0 ")" 2>/dev/null); '
    '[ -n "$own" -a -n "$old" -a -f "$to" -a -s "$to" ] && mv -f "$to" "$to$old" && own=; '
    'if [ -n "$own" ]; then cat >"$to" || exit; [ -f "$to" ] && chmod $mode "$to"; exit 0; fi; '
    'new=$(mktemp "$to.XXXXXXXX") || exit; '
    'cat >"$new" && chmod $mode "$new" || { rm -f "$new"; exit 1; }; '
    'mv -f "$new" "$to" 2>/dev/null || printf "\\nkept-as:%s\\n" "$new"'
)


class TransferFailed(Exception):
    """A copy failed. The text is the copy command's output."""


def send(
    copier: Sequence[str],
    variables: Environment,
    source: bytes,
    host: bytes,
    path: bytes,
    old: bytes = b"",
) -> bytes | None:
    """Copies one file, or raises TransferFailed.

    If another user has taken `path`, it returns the name that the copy got instead. `old` is a
    suffix under which the user's own file at `path` is kept.
    """
    if os.path.basename(copier[0]) != "scp":
        run_copier(copier, variables, [source], host + b":" + path)
        return None
    flags = getopt.getopt(_options(copier, variables, [host + b":"]), _SCP_FLAGS)[0]
    ssh = dict(flags).get("-S", os.path.join(os.path.dirname(copier[0]), "ssh"))
    options = [_SSH_FLAG_OF[flag] + value for flag, value in flags if flag in _SSH_FLAG_OF]
    mode = stat.S_IMODE(os.stat(source).st_mode)
    names = f"to={_quoted(path)}; name={_quoted(os.path.basename(source))}"
    command = f"sh -c '{names}; old={old.decode()}; mode={mode:o}; {_RECEIVE}'"
    argv = [ssh, "-xT", "-oBatchMode=yes", *options, "--", os.fsdecode(host), command]
    kept = re.search(rb"^kept-as:(.*)", _with_retries(argv, variables, source), re.MULTILINE)
    return host + b":" + kept[1] if kept else None


def run_copier(
    copier: Sequence[str], variables: Environment, sources: Sequence[bytes], target: bytes
) -> None:
    """Runs the site's `$rcpcmd`. Raises TransferFailed."""
    options = _options(copier, variables, [*sources, target])
    _with_retries([copier[0], *options, *sources, target], variables)


def _options(copier: Sequence[str], variables: Environment, paths: Sequence[bytes]) -> list[str]:
    program, *options = copier
    submit_host = variables[b"PBS_O_HOST"] + b":"
    if program == "scp" and any(path.startswith(submit_host) for path in paths):
        # The `Host *` settings in a user's own ssh config are meant for hosts outside the cluster.
        options[:0] = ["-F", "/etc/ssh/ssh_config"]
    return options


def _quoted(text: bytes) -> str:
    """Returns a shell word in which no login shell finds anything to expand."""
    return '$(printf "' + "".join(f"\\{byte:03o}" for byte in text) + '")'


def _with_retries(
    argv: Sequence[str | bytes], variables: Environment, stdin: bytes = b"/dev/null"
) -> bytes:
    """Returns the program's output once it succeeds. Raises TransferFailed."""
    variables = {
        name: text for name, text in variables.items() if not name.startswith(_NOT_FOR_SSH)
    }
    for pause in (*_RETRY_SECONDS, 0):
        succeeded, output = capture_program(argv, variables, stdin)
        if succeeded:
            return output
        if any(words in output for words in _PERMANENT_ERRORS):
            break
        time.sleep(pause)
    raise TransferFailed(os.fsdecode(output))
