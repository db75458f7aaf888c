"""Replacing a file so that a reader sees its old content or its new content, and never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedWriter

_NAME_CHARACTERS_KEPT = 40  # The temporary name must fit wherever the final name does.


def write_atomically(
    path: str | os.PathLike[str],
    content: bytes,
    *,
    mode: int | None = None,
    owner: tuple[int, int] | None = None,
    fsync: bool = False,
) -> None:
    """Replaces the file with `content`. The options are those of `open_replacement`."""
    with open_replacement(path, mode=mode, owner=owner, fsync=fsync) as file:
        file.write(content)


@contextmanager
def open_replacement(
    path: str | os.PathLike[str],
    *,
    mode: int | None = None,
    owner: tuple[int, int] | None = None,
    fsync: bool = False,
) -> Iterator[BufferedWriter]:
    """Opens a temporary file that is renamed to `path` if the block succeeds, and removed if not.

    Without `mode`, the umask decides. `owner` is a uid and a gid. With `fsync`, both the content
    and the name are on disk when the block has ended.
    """
    directory, name = os.path.split(path)
    # Ansible skips a name like this one, so it is safe inside an inventory too.
    temporary = os.path.join(directory, f".{name[:_NAME_CHARACTERS_KEPT]}.{os.urandom(4).hex()}~")
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(temporary, flags, 0o666 if mode is None else 0o600), "wb") as file:
            yield file
            file.flush()
            if owner is not None:
                os.fchown(file.fileno(), *owner)
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            if fsync:
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (None, temporary):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    if fsync:
        fsync_directory(directory or os.curdir)


def fsync_directory(path: str | os.PathLike[str]) -> None:
    """Makes the creation, renaming and removal of the directory's files survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
