"""Edits to a YAML text, judged by their bytes and by what Ansible's parser makes of them."""

import random

import pytest
import yaml

from torsion.admin.controller.editing.document import Document

TANGLED = """\
---
# Limits that several queues share.
limits: &limits  # the usual
  walltime: &hour 1:00:00
  mem: '4gb'
  # cput: 10

queues:
    short: &short {Priority: 80, resources_max: *limits, users: &staff [ann, "bo"]}
    long: &long
        <<: *short
        default: {walltime: *hour, note: "a, b"}  # last
    same: *long
    both:
        <<: [*long, *limits]
        users:
        - cy  # a guest
        # Until May.
        - di
        text: |
            two
            lines

    bare:
    listed:
        - name: a
          users: *staff
        - {name: b, lone}
"""


def edited(text, route, *value):
    document = Document(text)
    document.set(route, *value) if value else document.remove(route)
    return document.text()


@pytest.mark.parametrize(
    ("before", "route", "value", "after"),
    [
        ("a:   1   # one\nb: 2", ("a",), 5, "a:   5   # one\nb: 2"),
        ("a: 'x'\n", ("a",), "it's", "a: 'it''s'\n"),
        ("a: 1\r\nb: 2\r\n", ("c", "d"), "no", 'a: 1\r\nb: 2\r\nc:\r\n  d: "no"\r\n'),
        ("a: { b: 1 }\n", ("a", "c"), "02:00:00", 'a: { b: 1, c: "02:00:00" }\n'),
        ("a:  # none yet\n", ("a", "b"), True, "a:  # none yet\n  b: true\n"),
        ("---\n# empty\n", ("a",), 1, "---\n# empty\na: 1\n"),
        ("a: x\n", ("a",), "{{ 7 * 7 }}", 'a: !unsafe "{{ 7 * 7 }}"\n'),
        ("a:\n- x  # 1\n- z\n", ("a",), ["x", "w"], "a:\n- x  # 1\n- w\n"),
        ("a: &n 1\nb: *n\n", ("a",), 2, "a: &n 2\nb: 1\n"),
        ("a: &n 1\nb: *n\n", ("b",), 2, "a: &n 1\nb: 2\n"),
        ("a: &m {x: 1}\nb: *m\n", ("b", "x"), 2, "a: &m {x: 1}\nb: {<<: *m, x: 2}\n"),
        ("a: &m {x: 1}\nb: *m\n", ("a", "x"), 2, "a: &m {x: 2}\nb: {<<: *m, x: 1}\n"),
        (
            "a: &m\n  x: 1  # c\nb: *m\n",
            ("a", "z"),
            2,
            "a:\n  <<: &m\n    x: 1  # c\n  z: 2\nb: *m\n",
        ),
    ],
)
def test_only_the_bytes_of_the_value_change(before, route, value, after):
    assert edited(before, route, value) == after


def test_an_anchor_that_is_removed_goes_to_its_first_user():
    assert edited("a: &m {x: 1}\nb: *m\nc: *m\n", ("a",)) == "b: &m {x: 1}\nc: *m\n"


def test_an_anchor_that_moves_takes_its_comments_and_its_own_aliases_along():
    before = "s: &s 1\na: &m\n  # why\n  x: *s  # low\n\n  y: 2\nb:\n  <<: *m  # alike\n  z: 3\n"
    after = "s: &s 1\nb:\n  <<: &m  # alike\n    # why\n    x: *s  # low\n\n    y: 2\n  z: 3\n"
    assert edited(before, ("a",)) == after


def plain(data):
    """Returns a copy with nothing shared, in which an empty mapping and no value are alike."""
    if isinstance(data, dict):
        return {key: plain(each) for key, each in data.items()}
    if isinstance(data, list):
        return list(map(plain, data))
    return {} if data is None else data


def mappings(data, route=()):
    if isinstance(data, dict):
        yield route, data
    if isinstance(data, dict | list):
        for key, each in data.items() if isinstance(data, dict) else enumerate(data):
            yield from mappings(each, (*route, key))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_any_edits_among_anchors_change_what_was_asked_and_nothing_else(newline):
    text = TANGLED.replace("\n", newline)
    for seed in range(60):
        chance = random.Random(seed)
        document, wanted = Document(text), plain(yaml.load(text, yaml.CSafeLoader))
        for _ in range(chance.randint(1, 4)):
            route, mapping = chance.choice(list(mappings(wanted)))
            key = chance.choice([*(each for each in mapping if each != "name"), "new"])
            if key in mapping and chance.random() < 0.4:
                del mapping[key]
                document.remove((*route, key))
            else:
                mapping[key] = chance.choice(["w", "1:30", "a: #b", ["di", "on"], {"k": "v"}])
                document.set((*route, key), mapping[key])
        result = document.text()
        assert plain(yaml.load(result, yaml.CSafeLoader)) == wanted, seed
        assert result.count("\n") == result.count(newline), seed
        assert "# Limits that several queues share." in result, seed
