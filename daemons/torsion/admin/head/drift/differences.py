"""Finds each difference between a configuration and the live server, and which side changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from torsion.admin.head.drift.configuration import (
    NODE_SETTINGS,
    SWITCHES,
    Configuration,
    Key,
    Values,
)
from torsion.admin.head.drift.live import Live
from torsion.formats.torque.attribute_edits import is_node_extra, resolve
from torsion.model.cluster.attributes import split_list
from torsion.model.cluster.audit import EXISTENCE, Edited
from torsion.model.errors import Failure, did_you_mean, listed
from torsion.protocol.client.requests import QmgrObject

_PRESENT = "present"
_SET_BY_PLAYBOOKS = ("barred_users", "barred_hosts")


class Cause(StrEnum):
    CHANGED = "changed"  # on the server, against what the inventory says
    ADDED = "added"  # on the server, where the inventory says nothing
    PENDING = "pending"  # in the inventory, which has not been applied since
    UNKNOWN = "unknown"  # to somebody who may not see the record of edits


@dataclass(frozen=True)
class Difference:
    key: Key
    attribute: str
    wanted: str | None
    live: str | None
    cause: Cause
    edit: Edited | None


def differences(wanted: Configuration, live: Live, only: Sequence[str] = ()) -> list[Difference]:
    actual = live.configuration()
    target, name, part = _selection(only, actual | wanted)
    edits = {(each.target, each.name): each.last for each in live.edits or ()}
    found = []
    for key in sorted(wanted | actual, key=lambda key: list(QmgrObject).index(key[0])):
        if target not in (None, key[0]) or name not in (None, key[1]):
            continue
        last = edits.get(key, {})
        for attribute, declared, held in unequal(key[0], wanted.get(key), actual.get(key)):
            if part not in (None, attribute, attribute.partition(".")[0]):
                continue
            edit = last.get(attribute) or (last.get(EXISTENCE) if held else None)
            # A node's line in the nodes file names these even by leaving them out.
            is_named = declared is not None or (
                key[0] is QmgrObject.NODE and attribute in NODE_SETTINGS
            )
            if live.edits is None:
                cause = Cause.UNKNOWN
            elif not edit or edit.declared or attribute == "next_job_number":
                cause = Cause.PENDING
            else:
                cause = Cause.CHANGED if is_named else Cause.ADDED
            found.append(Difference(key, attribute, declared, held, cause, edit))
    return found


def unequal(
    target: QmgrObject, wanted: Values | None, actual: Values | None
) -> Iterator[tuple[str, str | None, str | None]]:
    """Yields each attribute that differs, with its two values."""
    if wanted is None or actual is None:
        if wanted is not actual:
            yield (EXISTENCE, None, _PRESENT) if wanted is None else (EXISTENCE, _PRESENT, None)
        return
    for attribute in wanted | actual:
        declared, held = wanted.get(attribute), actual.get(attribute)
        if declared != held and not _equivalent(target, attribute, declared, held):
            yield attribute, declared, held


def _equivalent(target: QmgrObject, attribute: str, declared: str | None, held: str | None) -> bool:
    if target is QmgrObject.NODE:
        return attribute not in NODE_SETTINGS and not is_node_extra(attribute)
    if attribute == "next_job_number":  # only a floor
        return int(declared or 0) <= int(held or 0)
    if attribute == "host_aliases":
        return set(split_list(declared or "")) == set(split_list(held or ""))
    return attribute in _SET_BY_PLAYBOOKS or (
        attribute in SWITCHES and "True" not in (declared, held)
    )


def _selection(
    words: Sequence[str], known: Configuration
) -> tuple[QmgrObject | None, str | None, str | None]:
    if not words:
        return None, None, None
    target = next((each for each in QmgrObject if f"{each}s".startswith(words[0].lower())), None)
    rest: list[str | None] = [""] if target is QmgrObject.SERVER else []
    rest += words[1:]
    if target is None or len(rest) > 2:
        raise Failure(
            "give server, or a kind and a name such as queue batch, and at most one attribute", 2
        )
    name, attribute = [*rest, None, None][:2]
    if name is not None and (target, name) not in known:
        names = [each for kind, each in known if kind is target]
        advice = did_you_mean(name, names) or f"; there are {listed(names)}"
        raise Failure(f"neither side has a {target} {name}{advice}", 2)
    return target, name, resolve(target, attribute)[1] if attribute else None
