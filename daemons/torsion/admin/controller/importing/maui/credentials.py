"""Carries over what maui.cfg says of users, groups, accounts, classes, QOS and nodes."""

import re
from collections.abc import Iterator

from torsion.admin.controller.importing.entries import ConfigEntry, Entries
from torsion.admin.controller.importing.maui.config import MauiConfig, number, words
from torsion.admin.controller.importing.maui.reservations import listed_nodes
from torsion.admin.controller.importing.old_site import OldSite
from torsion.admin.head.drift.configuration import SERVER, Key
from torsion.model.errors import did_you_mean
from torsion.model.sharing.limit_lists import ALL, EACH
from torsion.protocol.client.requests import QmgrObject

_HOLDERS = {"USERCFG": "user", "GROUPCFG": "group", "ACCOUNTCFG": "account"}
_LIMITS = {
    "JOB": "max_run",
    "PROC": "max_run_res.ncpus",
    "NODE": "max_run_res.nodect",
    "MEM": "max_run_res.mem",
    "WC": "max_run_res.walltime",
}
# MAXJOB, and on a class or a QOS also MAXJOBPERUSER or MAXJOB[USER].
_LIMIT = re.compile(rf"MAX({'|'.join(_LIMITS)})S?(?:(?:PER|\[)(USER|GROUP|ACCOUNT)(?:\]|COUNT)?)?")
_OF_EACH_JOB = {
    "MAX.WCLIMIT": "resources_max.walltime",
    "MAX.PROC": "resources_max.ncpus",
    "MAX.NODE": "resources_max.nodect",
    "MIN.PROC": "resources_min.ncpus",
    "MIN.NODE": "resources_min.nodect",
    "DEFAULT.WCLIMIT": "resources_default.walltime",
}
_PREEMPT_MODES = {"REQUEUE": "requeue", "SUSPEND": "suspend", "CANCEL": "cancel"}
_FLAGS = ("QFLAGS", "JOBFLAGS", "FLAGS")


def add_credentials(maui: MauiConfig, site: OldSite) -> None:
    for entry in maui.parameters.values():  # MAXJOBPERUSERCOUNT counts only with its policy on.
        policy = maui.parameters.get(entry.name.removesuffix("COUNT") + "POLICY")
        if entry.name.endswith("COUNT") and policy and policy.value.upper() == "ON":
            _add_limit(site, SERVER, entry, "")
            policy.taken = entry.taken
    for kind, holder in _HOLDERS.items():
        for name, entries in maui.every(kind).items():
            for entry in entries.values():
                _add_limit(
                    site, SERVER, entry, f"{holder[0]}:{EACH if name == 'DEFAULT' else name}"
                )
        _add_targets(site, holder, maui.every(kind))
    _add_levels(maui, site)
    classes = dict(_classes(maui, site))
    for name, entries in classes.items():
        _add_class(site, (QmgrObject.QUEUE, name), entries)
    _add_preemption(maui, site, classes)
    _add_nodes(maui, site)


def _add_limit(site: OldSite, key: Key, entry: ConfigEntry, holder: str) -> None:
    """`holder` is as in a list of limits. Without one, the entry's name says whom it binds."""
    found = _LIMIT.fullmatch(entry.name)
    if not found or (holder and found[2]):
        return
    holder = holder or (f"{found[2][0].lower()}:{EACH}" if found[2] else f"o:{ALL}")
    *soft, hard = (each.strip() for each in entry.read(str).split(","))
    if hard == "-1":
        return
    if soft and soft != [hard]:
        site.notes.append(f"{entry}: only the hard limit, {hard}, holds here")
    unit = "mb" * (found[1] == "MEM" and hard.isdecimal())
    site.set(key, _LIMITS[found[1]], f"[{holder}={hard}{unit}]", entry.where, "+=")


def _add_targets(site: OldSite, holder: str, named: dict[str, Entries]) -> None:
    targets = {
        name: entries["FSTARGET"] for name, entries in named.items() if "FSTARGET" in entries
    }
    for name, entry in targets.items():
        percent = entry.read(lambda text: number(text.rstrip("+-%")))
        if name != "DEFAULT":
            site.set(SERVER, f"fairshare_{holder}_target.{name}", round(percent), entry.where)
            if entry.value[-1] in "+-" or percent != round(percent):
                site.notes.append(f"{entry}: it is {round(percent)} here, and pulls both ways")
        elif holder != "user" and len(targets) == 1:
            entry.leave(f"{holder}s count only once one of them has a target of its own")
        else:
            site.notes.append(f"{entry}: each {holder} gets an equal part of what others leave")


def _add_levels(maui: MauiConfig, site: OldSite) -> None:
    levels = {name: each for name, each in maui.every("QOSCFG").items() if name != "DEFAULT"}
    for name, entries in levels.items():
        key = QmgrObject.QOS, name
        where = next((entry.where for entry in entries.values()), "")
        site.create(key, where)
        if priority := entries.get("PRIORITY"):
            site.set(key, "priority", round(priority.read(number)), priority.where)
        for entry in entries.values():
            _add_limit(site, key, entry, "")
        grants = [each for each in _grants(maui) if name in words(each[2].value.strip("^&"))]
        if wide := next((e for kind, who, e in grants if who == "DEFAULT" or not kind), None):
            if not wide.subject.endswith("[DEFAULT]"):
                site.notes.append(f"{wide}: a job in any queue may ask for qos={name} here")
        elif not grants:
            site.set(key, "users", "root", where)
            site.notes.append(f"nobody had QOS {name}, so it is open only to root")
        else:
            for kind, who, entry in grants:
                site.set(key, f"{kind}s", who, entry.where, "+=")
    for kind, who, entry in _grants(maui):
        unknown = set(words(entry.value.strip("^&"))) - {*levels, "DEFAULT"}
        if unknown:
            entry.leave(f"there is no QOSCFG for {', '.join(sorted(unknown))}")
        elif entry.name == "QLIST" or entry.value == "DEFAULT":
            entry.taken = True
        elif who == "DEFAULT":
            site.set(SERVER, "resources_default.qos", entry.read(str), entry.where)
        elif kind:
            entry.leave(f"only a queue has a default level; they may ask with -l qos={entry.value}")


def _grants(maui: MauiConfig) -> Iterator[tuple[str, str, ConfigEntry]]:
    """Each QLIST and QDEF, with the kind and name of its holder. A class has no kind."""
    for section, kind in (_HOLDERS | {"CLASSCFG": ""}).items():
        for who, entries in maui.every(section).items():
            yield from ((kind, who, entries[n]) for n in ("QLIST", "QDEF") if n in entries)


def _classes(maui: MauiConfig, site: OldSite) -> Iterator[tuple[str, Entries]]:
    """Each queue, with its own attributes over those of CLASSCFG[DEFAULT]."""
    queues, classes = site.every(QmgrObject.QUEUE), maui.every("CLASSCFG")
    for name in classes.keys() - {*queues, "DEFAULT"}:
        for entry in classes[name].values():
            entry.leave(f"there is no queue {name}{did_you_mean(name, queues)}")
    for name, values in queues.items():
        if values.get("queue_type") != "Route":
            yield name, Entries({**classes.get("DEFAULT", {}), **classes.get(name, {})})


def _add_class(site: OldSite, key: Key, entries: Entries) -> None:
    for each in entries.values():
        _add_limit(site, key, each, "")
        if each.name in _OF_EACH_JOB:
            site.set(key, _OF_EACH_JOB[each.name], each.read(str), each.where)
    if entry := entries.get("PRIORITY"):
        site.set(key, "Priority", round(entry.read(number)), entry.where)
    if entry := entries.get("DEFAULT.FEATURES"):
        features = ",".join(words(re.sub(r"[\[\]]", " ", entry.read(str))))
        site.set(key, "features_required", features, entry.where, "+=")
    if (entry := entries.get("HOSTLIST")) and (nodes := listed_nodes(site, entry)):
        site.confine(key[1], nodes, entry.where)
    level = entries.get("QDEF")
    if level and not level.taken and (QmgrObject.QOS, level.value) in site.configuration:
        site.set(key, "resources_default.qos", level.read(str), level.where)


def _add_preemption(maui: MauiConfig, site: OldSite, classes: dict[str, Entries]) -> None:
    """Only queues preempt here, so a QOS's flags count for the classes that have it by default."""
    flagged: dict[str, dict[str, ConfigEntry]] = {"PREEMPTOR": {}, "PREEMPTEE": {}}
    for name, entries in classes.items():
        level = maui.every("QOSCFG").get(entries["QDEF"].value) if "QDEF" in entries else None
        for entry in (
            each[flag] for each in (entries, level or Entries()) for flag in _FLAGS if flag in each
        ):
            for flag in flagged.keys() & words(entry.value.upper()):
                flagged[flag][name] = entry
    preemptors = flagged["PREEMPTOR"]
    victims = {name: e for name, e in flagged["PREEMPTEE"].items() if name not in preemptors}
    for entry in (each for each in maui.entries if each.name in _FLAGS and "PREEMPT" in each.value):
        entry.leave("only queues preempt here; set preempts on the queue that may")
    policy = maui.parameters.get("PREEMPTPOLICY")
    mode = _PREEMPT_MODES.get(policy.value.upper() if policy else "REQUEUE")
    if not (preemptors and victims and mode):
        return
    for name, entry in preemptors.items():
        site.set((QmgrObject.QUEUE, name), "preempts", ",".join(victims), entry.where, "+=")
    for name, entry in victims.items():
        site.set((QmgrObject.QUEUE, name), "preempt_mode", mode, entry.where)
    if policy:
        policy.taken = True
    for entry in (*preemptors.values(), *victims.values()):
        flags = set(words(entry.read(str.upper)))
        if others := flags - flagged.keys():
            entry.leave(f"preemption was carried over, but not {', '.join(sorted(others))}")
        elif len(flags) > 1:
            entry.leave("its jobs preempt, but are not preempted, since that could go in a circle")


def _add_nodes(maui: MauiConfig, site: OldSite) -> None:
    configured, known = maui.every("NODECFG"), site.every(QmgrObject.NODE)
    for name in known:
        own = configured.get(name) or configured.get(name.partition(".")[0]) or Entries()
        entries = Entries({**configured.get("DEFAULT", {}), **own})
        if entry := entries.get("MAXJOB"):
            site.set((QmgrObject.NODE, name), "max_running", entry.read(str), entry.where)
        if entry := entries.get("FEATURES"):
            features = ",".join(entry.read(words))
            site.set((QmgrObject.NODE, name), "properties", features, entry.where, "+=")
