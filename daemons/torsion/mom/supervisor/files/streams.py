"""Routes and opens a job's stdout and stderr. Files are opened in a child, as the job's owner."""

import os
import re
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from torsion.model.job.spec import Environment
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason
from torsion.mom.supervisor.files.destinations import APPEND, OldContent, open_output
from torsion.mom.supervisor.processes.children import ChildResult, LaunchError
from torsion.mom.supervisor.records.run_record import write_all
from torsion.protocol.client.node_queries import PEEK_BYTES
from torsion.protocol.supervisor import FileLocation, LaunchSpec

_NULL = os.fsencode(os.devnull)
_VARIABLE = re.compile(rb"\$(?:(\w+)|\{(\w+)\})")

StreamTexts = tuple[bytes, bytes]  # The first is for stdout and the second for stderr.


class Stream(NamedTuple):
    path: bytes  # The job writes to this. It is empty if the output is stored with the task.
    target: bytes = b""  # If `path` is in the spool, this is `host:path` or a path on this node.
    inode: int = 0  # This is set once the file is open.


class _MissingDirectory(LaunchError):
    """The job may be about to create the directory, so it is started again with a spool file."""

    def __init__(self, index: int, path: bytes, error: OSError) -> None:
        super().__init__(ReasonKind.OUTPUT_DIRECTORY_MISSING, path=path, error=error, stream=index)
        self._index = index

    def as_result(self) -> ChildResult:
        return ChildResult(self.reason, stream_without_directory=self._index)


def expand(path: str, variables: Environment) -> bytes:
    return _VARIABLE.sub(lambda name: variables.get(name[1] or name[2], name[0]), path.encode())


def locate(location: FileLocation, variables: Environment) -> tuple[bytes, bool]:
    """Returns (local path, True) if this node can reach the file, else (`host:path`, False)."""
    if not location.path and not location.host:
        return b"", True
    path = expand(location.path, variables).removeprefix(b"~/")
    whole = os.path.join(variables[b"HOME"], path)
    if whole == _NULL:
        return whole, True
    for there, here in location.mounts:
        prefix = there.encode().rstrip(b"/") + b"/"
        if (os.path.normpath(whole) + b"/").startswith(prefix):
            if there == here:
                return whole, True
            return os.path.join(here.encode(), os.path.normpath(whole)[len(prefix) :]), True
    return location.host.encode() + b":" + path, False


def route(spec: LaunchSpec, variables: Environment) -> list[Stream]:
    if spec.direct:  # Its paths are this node's own, and are taken literally.
        paths = dict.fromkeys(location.path for location in spec.streams)
        return [Stream(path.encode()) for path in paths]
    found = list(dict.fromkeys(locate(location, variables) for location in spec.streams))
    return [
        Stream(path) if local else Stream(os.fsencode(spool_paths(spec)[index]), path)
        for index, (path, local) in enumerate(found)
    ]


def spool_paths(spec: LaunchSpec) -> tuple[str, ...]:
    """Returns where each stream is written if it cannot be written in place."""
    base = f"{spec.home}/spool/{spec.stem}"
    return (f"{base}.OU", f"{base}.ER")[: len(spec.streams)]


def old_content(spec: LaunchSpec) -> OldContent:
    """Returns what becomes of a file that is already at the path of the job's output."""
    is_rerun = spec.run.attempt > 1
    if spec.output_mode == "append" or (is_rerun and spec.direct and not spec.output_mode):
        return OldContent(append=True)
    keeps = is_rerun and spec.output_mode != "truncate"
    suffix = b".attempt%d" % (spec.run.attempt - 1) if keeps else b""
    return OldContent(new_inode=is_rerun, suffix=suffix)


def open_all(
    spec: LaunchSpec, streams: Sequence[Stream], texts: StreamTexts, tail: int
) -> tuple[list[int], ChildResult]:
    """Returns descriptors for stdout and stderr, and a result that identifies their files."""
    files, paths, note = [], [], None
    for index, stream in enumerate(streams):
        old = OldContent() if stream.target else old_content(spec)
        try:
            file, path, diversion = _open(spec, index, stream.path, old, tail)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not (stream.target or spec.is_task):
                raise _MissingDirectory(index, stream.path, error) from None
            raise LaunchError(
                ReasonKind.OUTPUT_UNOPENABLE, path=stream.path, error=error, stream=index
            ) from None
        files.append(file)
        paths.append(path)
        note = note or diversion
    inodes = tuple(os.fstat(file).st_ino for file in files)
    if any(texts):
        with suppress(OSError):
            write_all(files[0], texts[0])
            write_all(files[-1], texts[1])
    # These handles keep a file alive if the job deletes it. Closing one flushes nothing, so it
    # cannot hang.
    handles = tuple(
        os.open(f"/proc/self/fd/{file}", os.O_PATH) for file in files if not spec.is_task
    )
    result = ChildResult(numbers=inodes, paths=tuple(paths), note=note, handles=handles)
    return [files[0], files[-1]], result


def is_deleted(handle: int) -> bool:
    """This avoids the file system, which may hang. NFS renames a deleted file that is open."""
    path = os.readlink(f"/proc/self/fd/{handle}")
    return path.endswith(" (deleted)") or os.path.basename(path).startswith(".nfs")


def copy_into_place(spec: LaunchSpec, index: int, source: bytes, path: bytes) -> ChildResult:
    """Replaces a stream's file with the content of `source`. Raises OSError."""
    with open(source, "rb") as content:
        file, path, note = _open(spec, index, path, old_content(spec)._replace(new_inode=True))
        with open(file, "ab") as copy:
            shutil.copyfileobj(content, copy)
            return ChildResult(numbers=(os.fstat(file).st_ino,), paths=(path,), note=note)


def _open(
    spec: LaunchSpec, index: int, path: bytes, old: OldContent, tail: int = -1
) -> tuple[int, bytes, Reason | None]:
    """Returns a descriptor, its path, and a note if that is not the path that was asked for."""
    if not path:
        return tail, path, None
    before = os.umask(spec.output_umask)
    try:
        file, opened = open_output(path, old)
    except IsADirectoryError:
        if spec.is_task:
            raise
        path = os.path.join(path, name_in_directory(spec, index))
        file, opened = open_output(path, old)
    finally:
        os.umask(before)
    return file, opened, None if opened == path else diverted(path, opened)


def name_in_directory(spec: LaunchSpec, index: int) -> bytes:
    """Returns a stream's name if its path turns out to be a directory."""
    return f"{spec.job_name.replace('/', '_')}.{'oe'[index]}{spec.stem.partition('.')[0]}".encode()


def diverted(path: bytes, kept: bytes) -> Reason:
    return LaunchError(ReasonKind.OUTPUT_DIVERTED, path=path, kept=kept).reason


def append(streams: Sequence[Stream], texts: StreamTexts) -> None:
    for stream, text in zip((streams[0], streams[-1]), texts, strict=True):
        with suppress(OSError):
            file = os.open(stream.path, APPEND | os.O_NONBLOCK)
            if os.fstat(file).st_ino == stream.inode:  # Otherwise the file is a later run's.
                write_all(file, text)
            os.close(file)


def peek(stream: Stream, offset: int) -> ChildResult:
    """A negative offset counts from the end."""
    try:
        file = os.open(stream.path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        status = os.fstat(file)
        if not stat.S_ISREG(status.st_mode) or status.st_ino != stream.inode:
            raise LaunchError(
                ReasonKind.OUTPUT_UNREADABLE, path=stream.path, error="it is not the job's file"
            )
        start = max(0, status.st_size + offset) if offset < 0 else min(offset, status.st_size)
        data = os.pread(file, PEEK_BYTES, start)
    except OSError as error:
        raise LaunchError(ReasonKind.OUTPUT_UNREADABLE, path=stream.path, error=error) from None
    return ChildResult(data=data, numbers=(start + len(data),))
