"""Stages files in and out, and delivers spooled output. It runs in a child, as the job's owner."""

import glob
import os
import stat
from collections.abc import Sequence
from contextlib import suppress

from torsion.model.job.spec import Environment
from torsion.model.reason_kinds import ReasonKind
from torsion.mom.supervisor.files import transfers
from torsion.mom.supervisor.files.destinations import ForeignEntry, is_own_file
from torsion.mom.supervisor.files.streams import (
    Stream,
    copy_into_place,
    diverted,
    expand,
    locate,
    old_content,
)
from torsion.mom.supervisor.processes.children import (
    ChildResult,
    LaunchError,
    SendResult,
    run_program,
)
from torsion.protocol.supervisor import LaunchSpec


def stage_in(spec: LaunchSpec, variables: Environment, send_result: SendResult) -> None:
    """Its result lists the paths that it created, since only those are removed after the job."""
    made = []
    try:
        for staged in spec.stage_in:
            local = _local(staged.local, variables)
            source, mounted = locate(staged.remote, variables)
            if not os.path.lexists(local):
                made.append(local)
            sources = (glob.glob(source) if mounted else None) or [source]
            error = (
                _copy(variables, sources, local)
                if mounted
                else _fetch(spec, variables, source, local)
            )
            if error:
                raise LaunchError(ReasonKind.STAGEIN_FAILED, source=source, error=error)
    except LaunchError:
        remove(made)
        raise
    send_result(ChildResult(paths=tuple(made)))


def stage_out(spec: LaunchSpec, variables: Environment, send_result: SendResult) -> None:
    """Tries every file. A failed copy is reported in preference to a missing source."""
    missing = failure = None
    for staged in spec.stage_out:
        local = _local(staged.local, variables)
        target, mounted = locate(staged.remote, variables)
        sources = glob.glob(local) or [local]
        if not os.path.lexists(sources[0]):
            missing = missing or LaunchError(ReasonKind.STAGEOUT_MISSING, source=local)
        elif error := (
            _copy(variables, sources, target)
            if mounted
            else _send(spec, variables, sources, target)
        ):
            failure = LaunchError(
                ReasonKind.STAGEOUT_FAILED, source=local, target=target, error=error
            )
        elif mounted:
            # A source that was sent over the network is kept, since the target may be the same
            # file.
            remove([path for path in sources if os.path.isfile(path) and not _same(path, target)])
    if failure:
        raise failure
    if missing:
        send_result(ChildResult(missing.reason, only_sources_missing=True))


def holds_results(spec: LaunchSpec, variables: Environment, path: bytes) -> bool:
    """Whether a file to be staged out is at or beneath `path`. This opens no file."""
    sources = (os.path.normpath(_local(staged.local, variables)) for staged in spec.stage_out)
    return any((source + b"/").startswith(os.path.normpath(path) + b"/") for source in sources)


def deliver(
    spec: LaunchSpec, variables: Environment, index: int, stream: Stream, send_result: SendResult
) -> None:
    """Copies a spooled stream to its target. The result has a note if that name was taken."""
    host, path = split_host(stream.target)
    try:
        if host:
            os.chmod(stream.path, 0o666 & ~spec.output_umask)
            kept = transfers.send(
                spec.copier, variables, stream.path, host, path, old_content(spec).suffix
            )
            send_result(ChildResult(note=diverted(stream.target, kept) if kept else None))
        else:
            os.umask(0o022 if spec.umask is None else spec.umask)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            send_result(copy_into_place(spec, index, stream.path, path))
    except (OSError, transfers.TransferFailed) as error:
        with suppress(OSError):  # The file stays in a directory that every user can enter.
            os.chmod(stream.path, 0o600)
        raise LaunchError(
            ReasonKind.OUTPUT_UNDELIVERED, target=stream.target, error=error
        ) from None


def restore(
    spec: LaunchSpec, index: int, handle: int, path: bytes, send_result: SendResult
) -> None:
    """Puts a deleted stream back, unless a later run or job has used its name."""
    if not os.path.lexists(path):
        send_result(copy_into_place(spec, index, b"/proc/self/fd/%d" % handle, path))


def split_host(target: bytes) -> tuple[bytes, bytes]:
    """The host is empty for a path on this node."""
    return (b"", target) if target.startswith(b"/") else target.partition(b":")[::2]


def move_home(path: bytes, variables: Environment, send_result: SendResult) -> None:
    """Copies undelivered output that is too large for the spool to the owner's home directory."""
    kept = os.path.join(variables[b"HOME"], os.path.basename(path))
    if run_program(["cp", "-p", "--", path, kept], variables) is None:
        send_result(ChildResult(paths=(kept,)))
    else:
        remove([kept])


def remove(paths: Sequence[bytes]) -> None:
    run_program(["rm", "-rf", "--", *paths], {})


def _local(path: str, variables: Environment) -> bytes:
    return os.path.join(variables[b"HOME"], expand(path, variables))


def _same(source: bytes, target: bytes) -> bool:
    for candidate in (target, os.path.join(target, os.path.basename(source))):
        with suppress(OSError):
            if os.path.samefile(source, candidate):
                return True
    return False


def _copy(variables: Environment, sources: list[bytes], target: bytes) -> bytes | None:
    """Copies within this node's file systems. Returns the error's text, or None on success."""
    try:
        # Otherwise cp would write into whatever another user has put under the name.
        options = [] if is_own_file(target) else ["--remove-destination"]
    except ForeignEntry:
        return target + b" leads through another user's link"
    others = [source for source in sources if not _same(source, target)]
    return (
        run_program(["cp", "-rp", *options, "--", *others, target], variables) if others else None
    )


def _fetch(spec: LaunchSpec, variables: Environment, source: bytes, local: bytes) -> bytes | None:
    directory = local if os.path.isdir(local) else os.path.dirname(local)
    try:
        if not os.stat(directory).st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            transfers.run_copier(spec.copier, variables, [source], local)
            return None
        # The copier would write through a link that another user has put in this directory.
        private = os.path.join(directory, b".pbs." + os.urandom(6).hex().encode())
        os.mkdir(private, 0o700)
        try:
            transfers.run_copier(spec.copier, variables, [source], private)
            fetched = [os.path.join(private, name) for name in os.listdir(private)]
            return _copy(variables, fetched, local)
        finally:
            remove([private])
    except (OSError, transfers.TransferFailed) as error:
        return os.fsencode(str(error))


def _send(
    spec: LaunchSpec, variables: Environment, sources: list[bytes], target: bytes
) -> bytes | None:
    host, path = split_host(target)
    # A host outside the cluster may offer only sftp.
    direct = host == variables[b"PBS_O_HOST"] and all(map(os.path.isfile, sources))
    try:
        if not direct:
            transfers.run_copier(spec.copier, variables, sources, target)
            return None
        for source in sources:
            inside = os.path.join(path, os.path.basename(source)) if sources[1:] else path
            if kept := transfers.send(spec.copier, variables, source, host, inside):
                return b"another user has taken that name, so the copy is " + kept
    except (OSError, transfers.TransferFailed) as error:
        return os.fsencode(str(error))
    return None
