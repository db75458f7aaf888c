"""Safely opens a file for a job's results in a directory that other users may write to.

Another user can put a file, a link or a FIFO under the name first. The checks here do not depend on
the kernel's `fs.protected_*` settings. All of this runs in a child, as the job's owner.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

APPEND = os.O_WRONLY | os.O_APPEND | os.O_NOCTTY
_CREATE = APPEND | os.O_CREAT | os.O_EXCL
_DIRECTORY = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
_MAX_LINKS = 40  # The kernel has the same limit.


class ForeignEntry(Exception):
    """Another user has put a file or link somewhere along the path."""


class OldContent(NamedTuple):
    """What becomes of the user's own file at the path. By default it is emptied."""

    append: bool = False
    new_inode: bool = False  # It is replaced, since an earlier run may still hold it open.
    suffix: bytes = b""  # It is first renamed with this suffix, unless it is empty.


def open_output(path: bytes, old: OldContent) -> tuple[int, bytes]:
    """Returns a descriptor and its path, which is a new name if another user has taken `path`."""
    with suppress(FileExistsError):
        return os.open(path, _CREATE, 0o666), path
    with suppress(ForeignEntry, FileExistsError), _look_up(path) as (directory, name, entry):
        return _open_entry(directory, name, entry, old), path
    beside = b"%s.%s" % (path, os.urandom(4).hex().encode())
    return os.open(beside, _CREATE, 0o666), beside


def is_own_file(path: bytes) -> bool:
    """Whether `path` exists, is not a directory and is safe to write through.

    Raises ForeignEntry if the path leads through another user's link.
    """
    with suppress(OSError), _look_up(path) as (directory, _, entry):
        return bool(entry and not stat.S_ISDIR(entry.st_mode) and _is_trusted(entry, directory))
    return False


def _open_entry(directory: int, name: bytes, entry: os.stat_result | None, old: OldContent) -> int:
    if entry is None:
        return os.open(name, _CREATE, 0o666, dir_fd=directory)
    if stat.S_ISDIR(entry.st_mode) and (_is_ours(entry) or not _is_sticky(directory)):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    trusted = _is_trusted(entry, directory)
    replaceable = stat.S_ISREG(entry.st_mode) and os.access(name, os.W_OK, dir_fd=directory)
    if trusted and old.append:
        return os.open(name, APPEND | os.O_NOFOLLOW, dir_fd=directory)
    if replaceable and trusted and old.suffix and entry.st_size:
        try:
            os.rename(name, name + old.suffix, src_dir_fd=directory, dst_dir_fd=directory)
        except OSError:  # It cannot be kept apart, as in a read-only directory, so it is added to.
            return os.open(name, APPEND | os.O_NOFOLLOW, dir_fd=directory)
        return os.open(name, _CREATE, 0o666, dir_fd=directory)
    if replaceable and (old.new_inode or not trusted):
        with suppress(PermissionError):  # The directory may be read-only or sticky.
            return _replace(directory, name)
    if not trusted:
        raise ForeignEntry
    return os.open(name, APPEND | os.O_TRUNC | os.O_NOFOLLOW, dir_fd=directory)


def _replace(directory: int, name: bytes) -> int:
    draft = b".pbs." + os.urandom(6).hex().encode()
    file = os.open(draft, _CREATE, 0o666, dir_fd=directory)
    try:
        os.rename(draft, name, src_dir_fd=directory, dst_dir_fd=directory)
    except OSError:
        os.close(file)
        os.unlink(draft, dir_fd=directory)
        raise
    return file


@contextmanager
def _look_up(path: bytes) -> Iterator[tuple[int, bytes, os.stat_result | None]]:
    """Resolves an absolute path to its open directory, its last name and that name's lstat.

    Each step starts from the previous descriptor, so nothing can be swapped once it is checked.
    """
    remaining, links = _names(path), 0
    directory = os.open(b"/", _DIRECTORY)
    try:
        while True:
            name = remaining.pop()
            try:
                entry = os.lstat(name, dir_fd=directory)
            except FileNotFoundError:
                entry = None
            if entry and stat.S_ISLNK(entry.st_mode):
                # A colleague's link to a project's directory is normal, except in a sticky
                # directory.
                checked = not remaining or _is_sticky(directory)
                if checked and not _is_trusted(entry, directory):
                    raise ForeignEntry
                if (links := links + 1) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                remaining += _names(os.readlink(name, dir_fd=directory))
            elif remaining:
                parent, directory = directory, os.open(name, _DIRECTORY, dir_fd=directory)
                os.close(parent)
            else:
                yield directory, name, entry
                return
    finally:
        os.close(directory)


def _names(path: bytes) -> list[bytes]:
    """Returns the path's components, the last one first. An absolute path begins with `/`."""
    first = b"/" if path.startswith(b"/") else b"."
    return [*filter(None, reversed(path.split(b"/"))), first]


def _is_trusted(entry: os.stat_result, directory: int) -> bool:
    """Another user's hard link to one of our files looks like ours, except for its link count."""
    shared = os.fstat(directory).st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return _is_ours(entry) and not (shared and entry.st_nlink > 1)


def _is_ours(entry: os.stat_result) -> bool:
    return entry.st_uid in (0, os.geteuid())


def _is_sticky(directory: int) -> bool:
    return bool(os.fstat(directory).st_mode & stat.S_ISVTX)
