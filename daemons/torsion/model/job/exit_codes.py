"""Which exit codes count as success, written as `0,2..5`."""

import re

from torsion.model.text import one_line

_MOST_ITEMS = 32
_ITEM = re.compile(r"(-?[0-9]{1,10}|min)(?:\s*\.\.\s*(-?[0-9]{1,10}|max))?")
_NAMED = {"min": 0, "max": 255}


def parse_exit_codes(text: str) -> tuple[tuple[int, int], ...]:
    """Inclusive spans. Raises ValueError."""
    items, spans = text.split(","), []
    if len(items) > _MOST_ITEMS:
        raise ValueError(f"name at most {_MOST_ITEMS} exit codes or ranges, not {len(items)}")
    for item in items:
        match = _ITEM.fullmatch(item.strip().lower())
        if not match:
            shown = one_line(item.strip()[:40])
            raise ValueError(f"'{shown}' is not an exit code or a range; write them as 0,2..5")
        low, high = (int(_NAMED.get(word, word)) for word in (match[1], match[2] or match[1]))
        if high < low:
            raise ValueError(f"the exit codes {low}..{high} run backwards; write {high}..{low}")
        spans.append((low, high))
    return tuple(spans)


def normalize_exit_codes(text: str) -> str:
    return ",".join(f"{a}..{b}" if a < b else str(a) for a, b in parse_exit_codes(text))


def is_valid(status: int, codes: str) -> bool:
    """No codes means 0. A program that a limit or a signal ended never counts."""
    if not codes:
        return status == 0
    return 0 <= status <= 255 and any(a <= status <= b for a, b in parse_exit_codes(codes))
