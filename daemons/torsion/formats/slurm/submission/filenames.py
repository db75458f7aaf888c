"""Turns the patterns of --output, such as `%x-%j.out`, into the templates of `naming.py`."""

import os.path
import re

NO_INDEX = 4294967294  # what %a is outside an array
_PATTERN = re.compile(r"%([0-9]{0,9})([%AaJjNnstux])")
_WIDEST = 10
_TEXTS = {"%": "%", "N": "{node}", "s": "batch", "u": "{user}", "x": "{name}"}
_NUMBERS = {"A": "job", "a": "index", "J": "number", "j": "number"}


def template(pattern: str, directory: str, is_array: bool) -> str:
    def replacement(found: re.Match[str]) -> str:
        width, letter = min(int(found[1] or 1), _WIDEST), found[2]
        if letter == "a" and not is_array:
            return str(NO_INDEX)
        if letter in _NUMBERS:
            return f"{{{_NUMBERS[letter]}:{width}}}" if width > 1 else f"{{{_NUMBERS[letter]}}}"
        return _TEXTS.get(letter, "0" * width)

    if pattern.lower() == "none":
        return os.devnull
    path = _escaped(pattern)
    path = path.replace("\\", "") if "\\" in path else _PATTERN.sub(replacement, path)
    return os.path.join(_escaped(directory), path)


def _escaped(text: str) -> str:
    return text.replace("{", "{{")
