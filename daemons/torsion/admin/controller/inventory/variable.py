"""A row of the table of inventory variables."""

from typing import NamedTuple


class Variable(NamedTuple):
    name: str
    type: str  # as in an argument spec; `raw` takes a mapping or a list of mappings with names
    roles: tuple[str, ...]  # those that apply it
    description: str  # Markdown, with links that start at docs/reference
    default: str | int | bool | None = None
    if_unset: str = "none"  # the default in words, where it is no plain value
