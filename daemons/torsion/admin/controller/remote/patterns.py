"""Expands and folds patterns that name many hosts, such as `pbs_nodes,!node[3-5]`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import groupby

from torsion.admin.controller.site.description import Host
from torsion.formats.slurm import hostlists
from torsion.model.cluster.hostnames import natural_order, short_name
from torsion.model.errors import Failure, did_you_mean

_TERM = re.compile(r"(?:\[[^\[\]]*\]|[^\s,:])+")
_RANGES = re.compile(r"\[([0-9][-0-9:,\s]*)\]")


def terms_of(pattern: str) -> list[str]:
    return _TERM.findall(pattern)


def select(
    pattern: str, hosts: Sequence[Host], groups: Mapping[str, Iterable[str]], kind: str = "host"
) -> list[str]:
    """Returns the hosts that a pattern names, in the order of `hosts`.

    As in Ansible, `!` takes away and `&` narrows, wherever they are. A term that names nothing is
    refused: a mistyped `!head` must not leave the head in.
    """
    meanings: dict[str, set[str]] = defaultdict(set)
    for host in hosts:
        for spelling in (*host.names, *map(short_name, host.names)):
            meanings[spelling.lower()].add(host.name)
    meanings.update((host.name.lower(), {host.name}) for host in hosts)
    of_groups = {name.lower(): set(members) for name, members in groups.items()}

    def meant(word: str) -> set[str]:
        if word in meanings or word in of_groups:
            return meanings[word] if word in meanings else of_groups[word]
        if found := [each for name, each in meanings.items() if fnmatchcase(name, word)]:
            return set().union(*found)
        advice = did_you_mean(word, [*meanings, *groups])
        raise Failure(f"the cluster has no {kind} or group {word}{advice}", 2)

    terms: dict[str, list[set[str]]] = {"": [], "!": [], "&": []}
    for term in terms_of(pattern.lower()):
        sign = term[0] if term[0] in "!&" else ""
        words = expand_range(term[len(sign) :])
        terms[sign].append(set().union(*map(meant, words)))
    everyone = [{host.name for host in hosts}] if terms["!"] or terms["&"] else []
    chosen = set().union(*terms[""] or everyone).intersection(*terms["&"]).difference(*terms["!"])
    if names := [host.name for host in hosts if host.name in chosen]:
        return names
    raise Failure(f"{pattern!r} leaves none of the cluster's {kind}s", 2)


def expand_range(word: str) -> list[str]:
    """Ansible writes a range with a colon. Brackets around letters are a wildcard."""
    if not _RANGES.search(word):
        return [word]
    try:
        return hostlists.expand("".join(word.replace(":", "-").split()))
    except ValueError as error:
        raise Failure(f"cannot read {word}: {error}", 2) from None


def folded(names: Iterable[str]) -> str:
    """Returns the pattern for just these hosts, such as `head,node[1-3,7]`."""
    families: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name in sorted(names, key=natural_order):
        match = re.fullmatch(r"(.*?)([0-9]{1,9})([^0-9]*)", name)
        before, digits, after = match.groups() if match else (name, "", "")
        families[before, after].append(digits)
    words = []
    for (before, after), numbers in families.items():
        words += [before] * numbers.count("")
        if len(numbers := list(filter(None, numbers))) > 1:
            words.append(f"{before}[{','.join(_runs(numbers))}]{after}")
        else:
            words += [before + number + after for number in numbers]
    return ",".join(words)


def _runs(numbers: list[str]) -> Iterator[str]:
    for _, pairs in groupby(enumerate(numbers), lambda pair: int(pair[1]) - pair[0]):
        run = [number for _, number in pairs]
        alike = all(f"{int(number):0{len(run[0])}}" == number for number in run)
        yield from [f"{run[0]}-{run[-1]}"] if alike and len(run) > 1 else run
