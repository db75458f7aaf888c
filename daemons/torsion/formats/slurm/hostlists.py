"""Lists of hosts in Slurm's short form, such as `node[01-04,07],gpu1`."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, islice, product
from math import prod

from torsion.formats.slurm.ids import split_list

MOST_HOSTS = 65536
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_SPAN = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_DIGITS = "0123456789"


def expand(text: str) -> list[str]:
    """Raises ValueError."""
    hosts = (host for item in split_list(text) for host in _expanded(item))
    found = list(islice(hosts, MOST_HOSTS + 1))
    if len(found) > MOST_HOSTS:
        raise ValueError(f"a list may name at most {MOST_HOSTS} hosts")
    return found


def _expanded(item: str) -> Iterator[str]:
    parts = _BRACKETS.split(item)
    if len(item) > 100_000 or any("[" in part or "]" in part for part in parts):
        raise ValueError(f"the brackets in '{item[:60]}' do not match")
    choices, count = [], 1
    for position, part in enumerate(parts):
        choices.append(list(islice(_numbers(part), MOST_HOSTS + 1)) if position % 2 else [part])
        if (count := prod((count, len(choices[-1])))) > MOST_HOSTS:
            raise ValueError(f"a list may name at most {MOST_HOSTS} hosts")
    return map("".join, product(*choices))


def _numbers(spans: str) -> Iterator[str]:
    for span in spans.split(","):
        found = _SPAN.fullmatch(span)
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise ValueError(f"'{span[:40]}' is not a number or a rising range, as in n[1-8]")
        for number in range(int(found[1]), int(found[2] or found[1]) + 1):
            yield f"{number:0{len(found[1])}}"


def compress(hosts: Iterable[str]) -> str:
    """Keeps the order, so that the result expands to the same list."""
    items = []
    for (prefix, numbered), group in groupby(hosts, _prefix):
        digits = [host[len(prefix) :] for host in group]
        if numbered and len(digits) > 1:
            items.append(f"{prefix}[{','.join(_spans(digits))}]")
        else:
            items += (prefix + each for each in digits)
    return ",".join(items)


def _prefix(host: str) -> tuple[str, bool]:
    prefix = host.rstrip(_DIGITS)
    return (prefix, True) if 0 < len(host) - len(prefix) <= 18 else (host, False)


def _spans(numbers: list[str]) -> Iterator[str]:
    first = last = numbers[0]
    for number in (*numbers[1:], ""):
        if number != f"{int(last) + 1:0{len(first)}}":
            yield first if first == last else f"{first}-{last}"
            first = number
        last = number


def repeated(counts: Iterable[int]) -> str:
    """A count for each host, as in `4(x2),1`."""
    runs = ((count, len(list(same))) for count, same in groupby(counts))
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)
