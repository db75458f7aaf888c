"""Carries over Maui's standing reservations."""

import re

from torsion.admin.controller.importing.entries import ConfigEntry, Entries
from torsion.admin.controller.importing.maui.config import MauiConfig, words
from torsion.admin.controller.importing.old_site import OldSite
from torsion.model.cluster.attributes import split_list
from torsion.model.cluster.reservation import DAY_NAMES, DAY_SECONDS
from torsion.model.units import format_duration, parse_count, parse_duration
from torsion.protocol.client.requests import QmgrObject

_ADMITTED = {
    "USERLIST": "users",
    "GROUPLIST": "groups",
    "ACCOUNTLIST": "accounts",
    "CLASSLIST": "queues",
}
_ALSO_ADMITTING = ("QOSLIST", "TIMELIMIT", "MAXTIME", "JOBATTRLIST", "PROCLIMIT", "TASKLIMIT")
_Settings = dict[str, object]


class _Untranslatable(Exception):
    """What could be carried over of a reservation would keep out jobs that Maui let in."""


def add_reservations(maui: MauiConfig, site: OldSite) -> None:
    for typed, entries in maui.every("SRCFG").items():
        try:
            settings = _times(entries) | _admitted(site, entries) | _room(site, entries)
        except _Untranslatable as error:
            for entry in entries.values():
                entry.leave(f"the whole reservation is left out, since {error}")
            continue
        # Maui's reservations may have numbers for names.
        key = QmgrObject.RESERVATION, typed if typed[:1].isalpha() else f"sr{typed}"
        where = next(iter(entries.values())).where
        site.create(key, where)
        for name, value in settings.items():
            site.set(key, name, value, where)
        entries.read("DEPTH", str, "")  # Every occurrence is reserved here, however far ahead.


def listed_nodes(site: OldSite, entry: ConfigEntry) -> list[str]:
    """The nodes that a HOSTLIST names. Each of its items is a name or a regular expression."""
    known = list(site.every(QmgrObject.NODE))
    names = {each: node for node in known for each in (node.partition(".")[0], node)}
    nodes: list[str] = []
    for item in re.findall(r"(?:[^\s,\[]|\[[^\]]*\])+", entry.read(str)):
        try:
            matches = (node for node in known if item == "ALL" or re.search(item, node))
            found = [names[item]] if item in names else list(matches)
        except re.error:
            found = []
        if not found:
            entry.leave(f"no node matches {item}")
        nodes += found
    return list(dict.fromkeys(nodes))


def _times(entries: Entries) -> _Settings:
    period = entries.read("PERIOD", str.upper, "DAY")
    if period.startswith("INFIN"):
        return {}
    if period not in ("DAY", "DAILY", "WEEK", "WEEKLY"):
        raise _Untranslatable(f"its PERIOD is {period}")
    weekly = period.startswith("WEEK")
    whole = DAY_SECONDS * (7 if weekly else 1)
    start, end = (
        entries.read(f"W{name}" if weekly and f"W{name}" in entries else name, parse_duration, 0)
        for name in ("STARTTIME", "ENDTIME")
    )
    day, clock = divmod(start % whole, DAY_SECONDS)
    settings: _Settings = {
        "start_time": format_duration(clock)[:5],
        "duration": (end - start) % whole or whole,
    }
    if weekly:  # Maui's week begins on Sunday.
        return settings | {"days": DAY_NAMES[day - 1]}
    return settings | {"days": ",".join(entries.read("DAYS", words, ["daily"]))}


def _admitted(site: OldSite, entries: Entries) -> _Settings:
    if other := entries.first(*_ALSO_ADMITTING):
        raise _Untranslatable(f"a reservation cannot admit jobs by {other.name} here")
    settings: _Settings = {}
    for name, ours in _ADMITTED.items():
        # A sign at the end only says whether the job prefers the reserved nodes.
        items = [item.rstrip("+-=") for item in entries.read(name, words, ())]
        if any(item[:1] in "!^" or item[-1] == "*" or item == "[ALL]" for item in items):
            raise _Untranslatable(f"its {name} has more than names")
        if ours == "queues" and (unknown := set(items) - site.every(QmgrObject.QUEUE).keys()):
            raise _Untranslatable(f"there is no queue {min(unknown)}")
        if items:
            settings[ours] = ",".join(items)
    return settings


def _room(site: OldSite, entries: Entries) -> _Settings:
    """A task of Maui's is a whole node, unless RESOURCES says how large it is."""
    known = site.every(QmgrObject.NODE)
    tasks = entries.read("TASKCOUNT", parse_count, 0)
    if "HOSTLIST" not in entries and not tasks:
        raise _Untranslatable("it has neither a HOSTLIST nor a TASKCOUNT")
    nodes = listed_nodes(site, entries["HOSTLIST"]) if "HOSTLIST" in entries else list(known)
    features = entries.first("NODEFEATURES", "FEATURES")
    needed = set(words(re.sub(r"[\[\]]", " ", features.read(str)))) if features else set()
    nodes = [n for n in nodes if needed <= set(split_list(known[n].get("properties", "")))]
    if not nodes:
        raise _Untranslatable("no node fits it")
    size = entries.read("RESOURCES", _task_size, None) or {}
    slots, each = max(0, size.get("PROCS", 0)), 1
    if slots and tasks:
        fitting = max(1, min(int(known[n]["np"]) for n in nodes) // slots)
        least_nodes = -(-tasks // (entries.read("TPN", parse_count, 0) or fitting))
        each = -(-tasks // least_nodes)
        if tasks % each:
            entry = entries["TASKCOUNT"]
            site.notes.append(f"{entry}: it is {least_nodes * each} here, {each} on each node")
    nodes = nodes[: -(-tasks // each)] if tasks else nodes
    settings: _Settings = {"slots": slots * each} if slots else {}
    if slots and size.get("MEM", 0) > 0:
        settings["mem"] = f"{size['MEM'] * each}mb"
    return settings | {"nodes": ",".join(nodes)}


def _task_size(text: str) -> dict[str, int]:
    size = {}
    for item in filter(None, re.split(r"[;,+\s]+", text.upper())):
        if not (found := re.fullmatch(r"(\w+)[:=](-1|ALL|[0-9]{1,9})", item)):
            raise ValueError("write it as PROCS:2;MEM:512")
        size[found[1]] = -1 if found[2] == "ALL" else int(found[2])
    if size.keys() - {"PROCS", "MEM"}:
        raise _Untranslatable("only slots and memory can be reserved here")
    return size
