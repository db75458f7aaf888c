"""Reads a piece of an output file or searches it, on this node or on the submit host."""

import errno
import os
import shlex
import stat
import subprocess
from typing import IO, NamedTuple

from torsion.protocol.client.file_queries import FoundLine, OutputPiece, ReadOutput

MAX_FOUND = 100
_SEARCHED_BYTES = 32 << 20  # in one request
_SSH_SECONDS = 10  # Otherwise an ssh that hangs would outlive its reader.
_BLOCK_BYTES = 1 << 20
_CONTEXT_BYTES = 200  # of a long line, on each side of a match
_MARK = b"torsion-file "  # A login script may print something first.
_SEND = """
case $file in /*) ;; *) file=./$file;; esac
[ -f "$file" ] || { echo "No such file"; exit; }
[ -r "$file" ] || { echo "Permission denied"; exit; }
set -- $(stat -L -c '%u %s %Y' "$file")
[ $start -lt 0 ] && start=$(($2 + start))
[ $start -lt 0 ] && start=0
[ $start -gt $2 ] && start=$2
printf '\\ntorsion-file %s\\n' "$* $start"
exec tail -c +$((start + 1)) "$file"
"""


class OpenFile(NamedTuple):
    path: bytes
    size: int
    modified_at: float
    start: int
    content: IO[bytes]  # from `start` on


def open_here(path: bytes, owner: int, offset: int) -> OpenFile:
    """A negative offset counts from the end. Raises OSError."""
    # O_PATH opens nothing, so a device or a FIFO under this name is never touched.
    handle = os.open(path, os.O_PATH)
    try:
        status = os.fstat(handle)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        _require_owner(status.st_uid, owner)
        content = open(f"/proc/self/fd/{handle}", "rb")  # noqa: SIM115
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(handle)
    start = max(0, status.st_size + offset) if offset < 0 else min(offset, status.st_size)
    content.seek(start)
    return OpenFile(path, status.st_size, status.st_mtime, start, content)


def open_over_ssh(ssh: str, host: bytes, path: bytes, owner: int, offset: int) -> OpenFile:
    """The script goes to `sh` on its stdin, so that the user's login shell parses no path."""
    argv = [ssh, "-F/etc/ssh/ssh_config", "-xT", "-oBatchMode=yes", "--", os.fsdecode(host), "sh"]
    pipe, where = subprocess.PIPE, host + b":" + path
    remote = subprocess.Popen(
        ["timeout", str(_SSH_SECONDS), *argv],
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,  # What ssh says when the connection breaks must not pass for the file's text.
        env={"PATH": os.defpath},
    )
    assert remote.stdin
    assert remote.stdout
    assert remote.stderr
    with remote.stdin:
        names = f"file={shlex.quote(os.fsdecode(path))}; start={offset}"
        remote.stdin.write(os.fsencode(names + _SEND))
    said = b""
    while not (line := remote.stdout.readline(_CONTEXT_BYTES)).startswith(_MARK):
        if not line:
            said = said or remote.stderr.read().strip().rpartition(b"\n")[2] or b"ssh said nothing"
            raise OSError(errno.EIO, said.decode(errors="replace"), where)
        said = line.strip() or said
    uid, size, modified_at, start = map(int, line.split()[1:])
    _require_owner(uid, owner, where)
    return OpenFile(where, size, modified_at, start, remote.stdout)


def _require_owner(uid: int, owner: int, path: bytes = b"") -> None:
    """Anyone may put a file or a link under a job's name in a shared directory."""
    if uid != owner:
        raise OSError(errno.EPERM, f"it belongs to uid {uid}, so it is not the job's output", path)


def piece_of(file: OpenFile, question: ReadOutput) -> OutputPiece:
    about, left = (file.path, file.size, file.modified_at, file.start), file.size - file.start
    with file.content as content:
        if not question.find:
            data = content.read(min(question.length, left))
            return OutputPiece(*about, file.start + len(data), data)
        found, end, lines = _search(content, question.find, file.start, file.size)
        return OutputPiece(*about, end, found=tuple(found), lines=lines)


def _search(
    content: IO[bytes], text: str, position: int, size: int
) -> tuple[list[FoundLine], int, int]:
    """Returns the lines with the text, where the search stopped, and how many lines it passed."""
    wanted, stop = text.encode().lower(), min(size, position + _SEARCHED_BYTES)
    found: list[FoundLine] = []
    block, lines = b"", 0
    while position < stop:
        more = content.read(min(_BLOCK_BYTES, size - position - len(block)))
        if not more:
            raise OSError(errno.EIO, "it ended before the search did; search again")
        block += more
        last = position + len(block) >= size
        # A block ends with a line. If it has none, a match across its end is left to the next.
        whole = len(block) if last else block.rfind(b"\n") + 1
        lowered, passed = block[: whole or None].lower(), 0
        while (match := lowered.find(wanted, passed)) >= 0:
            begin = max(block.rfind(b"\n", passed, match) + 1, passed, match - _CONTEXT_BYTES)
            lines += block.count(b"\n", passed, begin)
            if len(found) == MAX_FOUND:
                return found, position + begin, lines
            end = block.find(b"\n", match) + 1 or len(block)
            shown = block[begin : min(end, match + len(wanted) + _CONTEXT_BYTES)]
            found.append(FoundLine(position + begin, lines, shown.rstrip(b"\r\n")))
            lines, passed = lines + block.count(b"\n", begin, end), end
        used = whole or max(passed, len(block) - len(wanted) + 1)
        lines += block.count(b"\n", passed, used)
        block, position = block[used:], size if last else position + used
    return found, position, lines
