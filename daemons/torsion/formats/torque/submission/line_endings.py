"""Repairs the encoding and line ends of a script, which may also carry binary data."""

import codecs
import io
import re
from collections.abc import Iterator

BINARY = re.compile(rb"[\x00-\x06\x10-\x1a\x1c-\x1f]")
_LAST_COMMAND = re.compile(rb"(?:exit|exec)\b(?! *[0-9]*[<>])")
_PAYLOAD_MARKER = re.compile(rb"[\w#:=@ -]{0,80}\r?\n")
_HERE_DOCUMENT = re.compile(rb"(?<!<)<<[-~]?[ \t]{0,9}\\?[\"']?([A-Za-z_]\w{0,80})")


class ScriptError(ValueError):
    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


class NotText(ScriptError):
    """The file is a program, or other binary data."""


def runnable(saved: bytes) -> bytes:
    """Removes a byte order mark and converts to Unix line ends. Embedded data is left as it is."""
    if saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            saved = saved.decode("utf-16").encode()
        except UnicodeError:
            raise ScriptError("it starts as UTF-16 but is not; save it as UTF-8") from None
    saved = saved.removeprefix(codecs.BOM_UTF8)
    if saved.startswith(b"\x7fELF") or b"\0" in saved[:1024].partition(b"\n")[0]:
        raise NotText("it is not a text script; to run a program, use qsub -- PROGRAM")
    if b"\r" not in saved:
        return saved
    if b"\n" not in saved:
        return saved.replace(b"\r", b"\n")
    length, repaired = _text_length(saved), io.BytesIO()
    repaired.writelines(_unix_lines(saved[:length]))
    return repaired.getvalue() + saved[length:]


def _text_length(content: bytes) -> int:
    """Where a binary payload starts. Like PNG's, its first lines may look like text."""
    binary = BINARY.search(content, 0, len(content) - content.endswith(b"\x1a"))
    if not binary:
        return len(content)
    text = content[: content.rfind(b"\n", 0, binary.start()) + 1]
    length, position = None, 0
    for line in io.BytesIO(text):
        if _LAST_COMMAND.match(line) or (length == position and _PAYLOAD_MARKER.fullmatch(line)):
            length = position + len(line)
        position += len(line)
    if length is not None:
        return length
    # With no `exit` before it, it is a stray character or the data of a here-document.
    return len(text) if b"\0" in content else len(content)


def _unix_lines(text: bytes) -> Iterator[bytes]:
    """Converts CRLF, except in data that a Unix line opens: a here-document, or all after exit."""
    lines, delimiter, windows = io.BytesIO(text), None, False
    for line in lines:
        if delimiter and line.strip() != delimiter:
            yield line
            continue
        delimiter, bare = None, line.rstrip(b"\r\n")
        if b"\r" in line[len(bare) :]:
            windows = True
            yield bare + b"\n"
            continue
        yield line
        if _LAST_COMMAND.match(line) and not windows:
            yield lines.read()
        delimiter = here_document(line)


def here_document(line: bytes) -> bytes | None:
    """The word that ends the here-document which this line opens."""
    opening = b"<<" in line and not line.lstrip().startswith(b"#") and _HERE_DOCUMENT.search(line)
    return opening[1] if opening else None
