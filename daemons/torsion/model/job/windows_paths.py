"""Windows paths as the nodes know them, by the server's `path_map`."""

import re
from collections.abc import Iterable

from torsion.model.errors import listed

ENTRY = r"(\\\\[^\\=]+\\[^=]+|[A-Za-z]:(\\[^=]*)?)=/[\w./+@:-]*"
_WINDOWS = re.compile(r"\\\\|[A-Za-z]:(\\|/|$)")


def is_windows(path: str) -> bool:
    return bool(_WINDOWS.match(path))


class PathMap:
    """Each entry is `WINDOWS=DIRECTORY`. As on Windows, the prefix ignores letter case."""

    def __init__(self, entries: Iterable[str]) -> None:
        pairs = (entry.partition("=")[::2] for entry in entries)
        self._directories = {there.rstrip("\\"): here.rstrip("/") for there, here in pairs}
        self._longest_first = sorted(self._directories, key=len, reverse=True)

    def path(self, typed: str) -> str:
        """Raises ValueError for a Windows path that no entry covers."""
        if not is_windows(typed):
            return typed
        path = typed.replace("/", "\\")
        for prefix in self._longest_first:
            start, rest = path[: len(prefix)], path[len(prefix) :]
            if start.lower() == prefix.lower() and rest[:1] in ("", "\\"):
                return self._directories[prefix] + rest.replace("\\", "/") or "/"
        raise ValueError(
            f"{typed[:200]} is a Windows path that the server's path_map does not cover (it has: "
            f"{listed(self._directories)}); give the path that the nodes use, or ask a manager"
        )

    def command(self, line: str) -> str:
        """Maps each word, or quoted text, that starts with a prefix. The rest is the shell's."""
        if "\\" not in line or not self._directories:
            return line
        prefix = "|".join(map(re.escape, self._longest_first))
        quoted = rf"""(?<=["'])(?:{prefix})(?:\\[^"']*)?(?=["'])"""
        word = rf"""(?<![^\s=<>|&;(:])(?:{prefix})(?=\\|(?<!:)(?:[\s|&;<>)]|$))[^\s"'|&;<>)]*"""
        return re.sub(f"(?i){quoted}|{word}", lambda found: self.path(found[0]), line)
