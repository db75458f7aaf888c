"""Adjacent releases read each other's messages and records, whatever Python calls them."""

import json
from enum import StrEnum
from typing import Annotated

import pytest
from msgspec import Meta, Struct, defstruct, field

from tests.support import protocol, schema


def test_each_release_can_read_what_the_other_sends_and_stores():
    released = json.loads(protocol.SNAPSHOT.read_text())
    allowed = {*protocol.GUARDED, *protocol.NEVER_SENT}
    current = schema.describe(protocol.ROOTS)
    assert "\n".join(schema.clashes(released, current, allowed, protocol.ON_REQUEST)) == ""


COUNT = ("count", int, 0)


def sample(prefix="", fields=(COUNT,), states=("Q", "R"), tags=("Stop", "Go"), inner=(), **outer):
    """Describes a union of messages, of which the first has a list of records in a map."""
    state = StrEnum(f"{prefix}State", {f"{prefix}{value}": value for value in states})
    item = defstruct(f"{prefix}Item", [("state", state), *fields], **dict(inner))
    first, *others = tags
    union = defstruct(f"{prefix}First", [("items", dict[str, list[item]])], tag=first, **outer)
    for tag in others:
        union |= defstruct(f"{prefix}{tag}", [], tag=tag, **outer)
    return schema.describe({"order": union})


ITEM = "order<Stop>.items[1][0]"


@pytest.mark.parametrize(
    "change",
    [
        {"prefix": "Renamed", "module": "moved.elsewhere"},
        {"fields": [("total", int, field(default=0, name="count"))]},
        {"fields": [("added", str, ""), COUNT]},
        {"states": ("R", "Q")},
    ],
)
def test_what_leaves_the_encoding_readable_is_no_clash(change):
    assert list(schema.clashes(sample(), sample(**change))) == []


@pytest.mark.parametrize(
    ("change", "clash"),
    [
        ({"tags": ("Halt", "Go")}, "order no longer takes <Stop>"),
        ({"tags": ("Go", "Stop")}, "order<Stop>.items is gone"),
        ({"tags": ("Stop", "Go", "Wait")}, "order may hold <Wait>"),
        ({"tag_field": "do"}, "order<Stop> had the form"),
        ({"inner": {"array_like": True}}, f"{ITEM} had the form"),
        ({"fields": [("total", int, 0)]}, f"{ITEM}.count is gone"),
        ({"fields": [("count", int, 1)]}, f"{ITEM}.count had the default 0, and has 1"),
        ({"fields": [("count", int)]}, f"{ITEM}.count had the default 0, and has required"),
        ({"fields": [("count", float, 0)]}, f"{ITEM}.count no longer takes int"),
        ({"fields": [("count", list[int], 0)]}, f"{ITEM}.count no longer takes int"),
        ({"fields": [("count", int | None, 0)]}, f"{ITEM}.count may hold null"),
        ({"fields": [("count", Annotated[int, Meta(ge=0)], 0)]}, f"{ITEM}.count may hold int ge=0"),
        ({"fields": [("added", str), COUNT]}, f"{ITEM}.added is new and has no default"),
        ({"states": ("Q", "X")}, f"{ITEM}.state no longer takes 'R'"),
        ({"states": ("Q", "R", "X")}, f"{ITEM}.state may hold 'X'"),
    ],
)
def test_each_change_of_the_encoding_is_found(change, clash):
    assert clash in "\n".join(schema.clashes(sample(), sample(**change)))


def test_a_new_message_or_value_is_allowed_only_where_it_is_guarded():
    grown = sample(tags=("Stop", "Go", "Wait"), states=("Q", "R", "X"))
    guarded = {("order", "<Wait>"), (f"{ITEM}.state", "'X'")}
    assert list(schema.clashes(sample(), grown, guarded)) == []
    assert len(list(schema.clashes(sample(), grown, {("order", "'X'")}))) == 2


@pytest.mark.parametrize(
    ("option", "fields"),
    [
        ("array_like", [("added", str, ""), COUNT]),
        ("forbid_unknown_fields", [COUNT, ("x", int, 0)]),
    ],
)
def test_a_field_may_not_shift_an_array_or_enter_a_closed_record(option, fields):
    inner = {option: True}
    assert list(schema.clashes(sample(inner=inner), sample(inner=inner, fields=fields)))


class Tree(Struct):
    children: "list[Tree]" = []


def test_a_shared_record_is_compared_under_each_root():
    old = schema.describe({"a": Tree, "b": Tree, "c": Tree})
    new = schema.describe({"a": Tree, "b": defstruct("Tree", [])})
    assert list(schema.clashes(old, new)) == ["a.children is gone", "c is gone"]
