"""The base classes of everything that is stored or sent.

Fields travel by name and defaults are left out, so a field that is added with a default keeps
old stores readable and lets adjacent versions talk. Never rename a field or change its default.
"""

import msgspec


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Immutable, so holding the old value is enough to undo a change. Never part of a cycle."""


class Message(Record, frozen=True, tag=True):
    """A record that carries a tag, so that it can be one of a union.

    Every subclass gives its `tag`, which other releases read. The class itself may be renamed.
    """
