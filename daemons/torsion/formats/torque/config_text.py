"""Reads lines and quotes as people really save them, for the nodes file and for qmgr."""

import io
import re
from collections.abc import Iterator

from torsion.formats.typography import DOUBLE_QUOTES, SINGLE_QUOTES, plain_blanks, plain_punctuation
from torsion.model.errors import Code, Refused

MAX_SITE_BYTES = 16 * 1024 * 1024
QUOTES = f"\"'{DOUBLE_QUOTES}{SINGLE_QUOTES}"

_END_OF_DOS_FILE = b"\x1a"
_STRAIGHT = {mark: re.compile(f"{mark}((?:[^{mark}]|{mark}{mark})*+){mark}") for mark in "\"'"}
_UNDECODED = re.compile("[\udc80-\udcff]")


def lines_of(data: bytes, source: str) -> Iterator[str]:
    """A comment may be in any encoding, so only `decoded` refuses bytes that are not UTF-8."""
    if len(data) > MAX_SITE_BYTES:
        raise Refused(Code.INVALID_REQUEST, f"{source} is larger than {MAX_SITE_BYTES >> 20} MB")
    if b"\0" in data:
        cause = "holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8"
        raise Refused(Code.INVALID_REQUEST, f"{source} {cause}")
    saved = io.BytesIO(data.removesuffix(_END_OF_DOS_FILE))
    lines = io.TextIOWrapper(saved, encoding="utf-8", errors="surrogateescape")
    return (plain_blanks(line.removesuffix("\n")) for line in lines)


def decoded(text: str) -> str:
    if byte := _UNDECODED.search(text):
        raise ValueError(f"the byte {ord(byte[0]) & 0xFF:#x} is not UTF-8; save the text as UTF-8")
    return text


def plain_word(text: str) -> str:
    return text if text.isascii() else decoded(plain_punctuation(text))


def read_quoted(line: str, start: int) -> tuple[str, int]:
    """The text in the quotes that open at `start`, and where it ends. Raises ValueError.

    Torque has no escapes. Here a doubled quote stands for itself, so that any text can be written.
    """
    mark = line[start]
    if mark in "\"'" and (straight := _STRAIGHT[mark].match(line, start)):
        return decoded(straight[1].replace(mark * 2, mark)), straight.end()
    family = f"'{SINGLE_QUOTES}" if mark in f"'{SINGLE_QUOTES}" else f'"{DOUBLE_QUOTES}'
    # A letter after it makes it an apostrophe.
    if closing := re.compile(rf"[{family}](?!\w)").search(line, start + 1):
        return decoded(line[start + 1 : closing.start()]), closing.end()
    raise ValueError(f"the quote {mark} is never closed")


def quoted(value: str) -> str:
    if '"' in value and "'" not in value:
        return f"'{value}'"
    return '"' + value.replace('"', '""') + '"'


def excerpt(text: str) -> str:
    """Quotes the start of a text for an error message."""
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[:60])
    return f"'{shown}...'" if len(text) > 60 else f"'{shown}'"
