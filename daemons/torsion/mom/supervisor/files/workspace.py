"""Sets up and removes what a part has on its node: its files and TMPDIR."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from stat import S_ISDIR

from msgspec.structs import replace

from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.supervisor import kernel
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.processes.children import ChildProcess, run_program, switch_user
from torsion.mom.supervisor.records.run_record import Account, RunRecord, write_all
from torsion.protocol.supervisor import LaunchSpec

SYSTEM_TMP = "/var/tmp"  # /tmp is often in memory, where files count against a job's limit.
_LOCAL_TMP_DIRECTORIES = (SYSTEM_TMP, "/tmp")
_REMOVAL_SECONDS = 120.0
_SYSTEM_MARKS = frozenset({"security.selinux"})  # extended attributes that no job has set


class NameTaken(Exception):
    """Another user, or another node that shares the directory, has already created that TMPDIR."""


def tmpdir_names(spec: LaunchSpec) -> Iterator[str]:
    """Yields the name that the job's other nodes use too, and then random names."""
    yield spec.tmpdir
    while True:
        yield other_tmpdir_name(spec)


def other_tmpdir_name(spec: LaunchSpec) -> str:
    return f"{spec.tmpdir}.{os.urandom(6).hex()}"


def series_tmpdirs(spec: LaunchSpec) -> tuple[str, ...]:
    """Returns none in a site's $tmpdir, where a member has the same name in any other run."""
    if spec.series and spec.tmpdir.startswith(f"{SYSTEM_TMP}/pbs."):
        return spec.tmpdir, *(member.tmpdir for member in spec.series.members)
    return ()


def create_if_free(path: str, account: Account) -> bool:
    """Creates a directory of the user's. Returns False if the name is taken."""
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        return False
    if os.geteuid() == 0:
        os.chown(path, account.uid, account.gid, follow_symlinks=False)
    return True


def state_if_empty(tmpdir: str) -> tuple[int, ...] | None:
    """Returns what a job could have changed about an empty, local TMPDIR, and otherwise None."""
    if _is_local(tmpdir):
        with suppress(OSError):
            found, marks = os.lstat(tmpdir), os.listxattr(tmpdir, follow_symlinks=False)
            if S_ISDIR(found.st_mode) and _SYSTEM_MARKS.issuperset(marks):
                state = found.st_ino, found.st_mode, found.st_uid, found.st_gid, found.st_size
                return None if os.listdir(tmpdir) else state
    return None


def create_user_file(path: str, data: bytes, account: Account, mode: int) -> None:
    """Creates a user's file in one of the node's directories, where no user can plant a link."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode)
    try:
        write_all(file, data)
        if os.geteuid() == 0:
            os.fchown(file, account.uid, account.gid)
    finally:
        os.close(file)


def start_directory(spec: LaunchSpec, account: Account) -> str:
    return os.path.join(account.home, spec.directory) if spec.directory else account.home


def state_of_files(record: RunRecord) -> list[tuple[int, int, int]]:
    """Returns something that differs once a job has changed its script or its node files."""
    return [(x.st_ctime_ns, x.st_size, x.st_mode) for x in map(os.lstat, record.files)]


def clean_up(loop: EventLoop, record: RunRecord, keep_tmpdir: bool = False) -> Reason | None:
    """Removes the part's files. Returns a reason that says where undelivered output is kept."""
    remove_files(record)
    _remove_if_empty(record.earlier_tmpdir)
    for tmpdir in record.series_tmpdirs if record.boot != kernel.BOOT else ():
        if tmpdir != record.tmpdir and os.path.lexists(tmpdir):
            clean_up_member(loop, replace(record, tmpdir=tmpdir), (), keep_tmpdir=False)
    return clean_up_member(loop, record, record.spooled, keep_tmpdir)


def remove_files(record: RunRecord) -> None:
    for path in record.files:
        with suppress(OSError):
            os.unlink(path)


def clean_up_member(
    loop: EventLoop, record: RunRecord, spooled: Iterable[str], keep_tmpdir: bool
) -> Reason | None:
    """Does as `clean_up`, but leaves the files that the members of a series share."""
    if not (keep_tmpdir or _remove_if_empty(record.tmpdir)):
        child = ChildProcess(loop, lambda _: _remove_as_owner(record))
        if not loop.run_until(lambda: child.ended, _REMOVAL_SECONDS):
            child.signal()
    kept = [new for path in spooled if (new := _move_to_undelivered(path))]
    return because(ReasonKind.OUTPUT_KEPT, kept=" and ".join(kept)) if kept else None


def _is_local(tmpdir: str) -> bool:
    return tmpdir.rpartition("/")[0] in _LOCAL_TMP_DIRECTORIES


def _remove_if_empty(tmpdir: str) -> bool:
    """Saves a fork for most jobs. Any other directory may be on a network mount that hangs."""
    if _is_local(tmpdir):
        with suppress(OSError):
            os.rmdir(tmpdir)
            return True
    return False


def _remove_as_owner(record: RunRecord) -> None:
    with suppress(OSError):
        return os.rmdir(record.tmpdir)
    if os.lstat(record.tmpdir).st_uid != record.account.uid:  # Another user has taken the name.
        return None
    if pid := os.fork():
        os.waitpid(pid, 0)
        return os.rmdir(record.tmpdir)  # The user may have no right to write to its parent.
    switch_user(record.account)
    run_program(["chmod", "-R", "u+rwx", "--", record.tmpdir], {})
    run_program(["rm", "-rf", "--one-file-system", "--", record.tmpdir], {})
    return None


def _move_to_undelivered(spooled: str) -> str:
    home, _, name = spooled.rsplit("/", 2)
    try:
        if os.lstat(spooled).st_size:
            os.rename(spooled, f"{home}/undelivered/{name}")
            return f"{home}/undelivered/{name}"
        os.unlink(spooled)
    except FileNotFoundError:
        return ""
    except OSError:
        return spooled
    return ""
