"""What the relay checks before it acts as one of Slurm's commands.

Like the relay, this imports only what is built in.
"""

import posix

WITHOUT_SLURM = "/opt/torsion/without-slurm"  # It exists if `pbs_slurm_commands` is false.


def installed_command(name: bytes) -> bytes:
    """Returns an installed Slurm's command of this name, wherever it comes on PATH, or nothing.

    In a job, or with a cluster that TORSION_SOCKET names, the caller means Torsion.
    """
    if b"TORSION_RUN" in posix.environ or b"TORSION_SOCKET" in posix.environ:
        return b""
    for directory in posix.environ.get(b"PATH", b"").split(b":"):
        path = b"%b/%b" % (directory, name)
        # Slurm's seff is a script, so the sacct beside it tells whose it is.
        program = directory + b"/sacct" if name == b"seff" else path
        if directory.startswith(b"/") and posix.access(path, posix.X_OK) and _is_compiled(program):
            return path
    return b""


def is_switched_off() -> bool:
    return posix.access(WITHOUT_SLURM, posix.F_OK) and b"TORSION_SOCKET" not in posix.environ


def _is_compiled(path: bytes) -> bool:
    """A script may be a site's wrapper that calls us, so only a compiled program is Slurm's."""
    try:
        file = posix.open(path, posix.O_RDONLY)
        try:
            return posix.read(file, 4) == b"\x7fELF"
        finally:
            posix.close(file)
    except OSError:
        return False
