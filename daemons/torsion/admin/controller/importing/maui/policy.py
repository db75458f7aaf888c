"""Carries over Maui's weights, fair share, backfill and limits on single jobs."""

import re
from math import log
from pathlib import Path

from torsion.admin.controller.importing.entries import ConfigEntry, Entries
from torsion.admin.controller.importing.maui.config import MauiConfig, number
from torsion.admin.controller.importing.maui.credentials import add_credentials
from torsion.admin.controller.importing.maui.reservations import add_reservations
from torsion.admin.controller.importing.old_site import OldSite
from torsion.admin.head.drift.configuration import SERVER
from torsion.model.units import format_duration, parse_duration

# For each of our weights: Maui's component, its part, the part's default, and our unit in Maui's.
_WEIGHTS = {
    "priority_age_weight": ("SERVWEIGHT", "QUEUETIMEWEIGHT", 1, 60),
    "priority_expansion_weight": ("SERVWEIGHT", "XFACTORWEIGHT", 0, 1),
    "priority_queue_weight": ("CREDWEIGHT", "CLASSWEIGHT", 0, 1),
    "priority_qos_weight": ("CREDWEIGHT", "QOSWEIGHT", 0, 1),
    "fairshare_user_weight": ("FSWEIGHT", "FSUSERWEIGHT", 0, 1),
    "fairshare_group_weight": ("FSWEIGHT", "FSGROUPWEIGHT", 0, 1),
    "fairshare_account_weight": ("FSWEIGHT", "FSACCOUNTWEIGHT", 0, 1),
}
_OF_EACH_JOB = {
    "SYSTEMMAXJOBWALLTIME": "resources_max.walltime",
    "SYSTEMDEFAULTJOBWALLTIME": "resources_default.walltime",
    "SYSTEMMAXPROCPERJOB": "resources_max.ncpus",
}
# Torsion does what these values ask for without a setting.
_AS_HERE = {
    "BACKFILLPOLICY": ("FIRSTFIT", "ON"),
    "RESERVATIONPOLICY": ("CURRENTHIGHEST",),
    "NODEALLOCATIONPOLICY": ("MINRESOURCE",),
    "NODEACCESSPOLICY": ("SHARED",),
    "JOBNODEMATCHPOLICY": ("EXACTNODE",),
    "ENABLEMULTIREQJOBS": ("TRUE",),
    "ENABLEMULTINODEJOBS": ("TRUE",),
    "ENABLENEGJOBPRIORITY": ("TRUE",),
    "SERVERMODE": ("NORMAL",),
}
# Why an entry was left out, by the first pattern that fits its subject and name.
_WHY_NOT = {
    r" ADMIN.*": "list those who need these rights in pbs_managers or pbs_operators",
    r"(RMCFG|AMCFG|SCHEDCFG).*| (SERVER|LOG|RM|STAT|CHECKPOINT|CLIENT|BANK).*": (
        "it concerns Maui's own daemon"
    ),
    r" DEFER.*": "a job that fails to start on a node avoids that node",
    r" BACKFILLPOLICY": "backfill always takes, in order of priority, the jobs that delay nobody",
    r" (PROC|NODE|PE|PS|RES)WEIGHT": "size counts by doublings of slots; set priority_size_weight",
    r"(USER|GROUP|ACCOUNT)CFG.* PRIORITY| (USER|GROUP|ACCOUNT)WEIGHT": (
        "only queues and service levels have a priority; give them a fair-share target"
    ),
    r".* MAXI.*": "it only hid waiting jobs from Maui; max_queued would refuse them",
    r".*": "Torsion has nothing like it",
}


def add_maui_policy(path: Path, site: OldSite) -> None:
    """Changes the site's configuration, and adds to its notes and to what it leaves out."""
    maui = MauiConfig(path)
    parameters = maui.parameters
    for name, values in _AS_HERE.items():
        if name in parameters and parameters[name].value.upper() in values:
            parameters[name].taken = True
    shares = parameters.read("FSPOLICY", str.upper, "NONE") not in ("NONE", "[NONE]", "OFF")
    _add_weights(parameters, site, str(path), shares)
    if shares:
        _add_half_life(parameters, site)
    _add_backfill(parameters, site, str(path))
    for name, attribute in _OF_EACH_JOB.items():
        if (entry := parameters.get(name)) and entry.read(str) not in ("-1", "0"):
            site.set(SERVER, attribute, entry.value, entry.where)
    access = parameters.get("NODEACCESSPOLICY")
    if access and access.value.upper() in ("SINGLEJOB", "SINGLETASK", "DEDICATED"):
        site.set(SERVER, "job_exclusive_on_use", access.read(bool), access.where)
    add_credentials(maui, site)
    add_reservations(maui, site)
    maui.require_consistent()
    site.left_out.extend(f"{each}: {_why_not(each)}" for each in maui.entries if not each.taken)


def _why_not(entry: ConfigEntry) -> str:
    text = f"{entry.subject} {entry.name}"
    return entry.why_not or next(why for each, why in _WHY_NOT.items() if re.fullmatch(each, text))


def _add_weights(parameters: Entries, site: OldSite, source: str, shares: bool) -> None:
    """What Maui does not weigh gets the weight 0, so that the order of jobs stays the same."""
    unweighted = []
    for ours, (component, part, default, unit) in _WEIGHTS.items():
        weight = parameters.read(component, number, 1) * parameters.read(part, number, default)
        entry = parameters.get(part)
        if entry and weight < 0:
            entry.leave("a weight cannot be negative here")
        elif entry and weight and component == "FSWEIGHT" and not shares:
            entry.leave("it had no effect, since there is no FSPOLICY")
        weight = max(0, round(weight * unit)) if shares or component != "FSWEIGHT" else 0
        site.set(SERVER, ours, weight, entry.where if entry else source)
        unweighted += [ours] * (not weight)
    for entry in parameters.values():
        entry.taken |= entry.name.endswith("WEIGHT") and entry.value == "0"
    if unweighted:
        advice = "remove those lines for Torsion's own defaults"
        site.notes.append(f"as in Maui, these are 0: {', '.join(unweighted)}; {advice}")
    if "fairshare_user_weight" not in unweighted:
        site.notes.append("users with no fair-share target share equally what the targets leave")


def _add_half_life(parameters: Entries, site: OldSite) -> None:
    """Maui keeps FSDEPTH windows, of which each counts FSDECAY times as much as the next."""
    interval = parameters.read("FSINTERVAL", parse_duration, 12 * 3600)
    windows = parameters.read("FSDEPTH", number, 8) / 2
    decay = parameters.read("FSDECAY", number, 1)
    if 0 < decay < 1:
        windows = min(windows, log(0.5) / log(decay))
    policy = parameters["FSPOLICY"]
    site.set(SERVER, "fairshare_half_life", format_duration(interval * windows), policy.where)
    if policy.value.upper() not in ("DEDICATEDPS", "PSDEDICATED"):
        site.notes.append(f"{policy}: use counts here as slots held, against the target itself")


def _add_backfill(parameters: Entries, site: OldSite, source: str) -> None:
    depth = parameters.read("RESERVATIONDEPTH", number, 1)
    policy, entry = parameters.get("RESERVATIONPOLICY"), parameters.get("RESERVATIONDEPTH")
    if policy and policy.value.upper() == "NEVER":
        depth, policy.taken = 0, True
    site.set(SERVER, "backfill_depth", round(depth), entry.where if entry else source)
