"""Ranges of nodes, such as `node[01-16]`, in the commands that are not Slurm's."""

import re
from collections.abc import Iterable

from torsion.formats.slurm import hostlists
from torsion.model.errors import Failure

_SEVERAL = re.compile(r"[\[\]]|^[^/]*,")  # After a slash, as in n1/0,2, commas part slots.


def expand_nodes(words: Iterable[str]) -> list[str]:
    """A word that names one node is passed on as it is, for its command to judge."""
    names = []
    for word in words:
        try:
            names += hostlists.expand(word) if _SEVERAL.search(word) else [word]
        except ValueError as error:
            raise Failure(f"cannot read the nodes {word[:60]!r}: {error}", 2) from None
    return names
