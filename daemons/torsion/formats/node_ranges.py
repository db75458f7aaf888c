"""Ranges of nodes, such as `node[01-16]`, in the commands that are not Slurm's."""

from collections.abc import Iterable

from torsion.formats.slurm import hostlists
from torsion.model.errors import Failure


def expand_nodes(words: Iterable[str]) -> list[str]:
    """A word with no bracket is passed on as it is, for its command to judge."""
    names = []
    for word in words:
        try:
            names += hostlists.expand(word) if "[" in word or "]" in word else [word]
        except ValueError as error:
            raise Failure(f"cannot read the nodes {word[:60]!r}: {error}", 2) from None
    return names
