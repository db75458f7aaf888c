"""The resources of `-l`: which exist, and the one way that each value is written."""

import re
from collections.abc import Collection, Mapping

from torsion.model.cluster.attributes import parse_flag
from torsion.model.errors import Code, Refused, did_you_mean
from torsion.model.resources.warning_signal import parse_warning_signal
from torsion.model.units import (
    format_duration,
    normalize_size,
    parse_count,
    parse_duration,
    parse_size,
)

Resources = Mapping[str, str]

TIMES = ("walltime", "cput", "pcput")
SIZES = ("mem", "vmem", "pmem", "pvmem", "file")
COUNTS = (
    "procs", "ncpus", "nodect", "procct", "gpus", "ngpus", "mpiprocs", "nice", "host_gpus",
    "host_pieces",
)  # fmt: skip
OF_HOSTS = ("hosts", "host_pieces", "host_mem", "host_gpus", "required_hosts")
# Each of these says how wide a job is, so a queue's default for one yields to any other.
WIDTHS = ("nodes", "select", "procs", "ncpus", "mppwidth", "size")
TEXTS = (
    "nodes", "select", "place", "neednodes", "feature", "host", "naccesspolicy", "advres",
    "gres", "software", "prologue", "epilogue", "signal",
)  # fmt: skip
# Torque stores these for an add-on scheduler. `extensions.py` gives them their meaning.
EXTENSIONS = (
    "arch", "dmem", "excludenodes", "flags", "hostlist", "jobflags", "mppdepth", "mppmem",
    "mppnppn", "mppwidth", "nodeset", "opsys", "os", "partition", "size", "tpn",
)  # fmt: skip
# These are labels, or ask for what every job gets anyway. They are kept and shown.
HINTS = (
    "jgroup", "loglevel", "minpreempttime", "minwclimit", "nmatchpolicy", "other", "qos",
    "preempt_targets", "queuejob", "rmtype", "sid", "site", "soft_walltime", "var",
)  # fmt: skip
_HARMLESS_VALUES = {
    "nmatchpolicy": ("exactnode", "nodes=N is always N nodes; for cores anywhere, write procs=N"),
    "queuejob": ("true", "a job always waits its turn; leave it out"),
    "rmtype": ("pbs|torque", "this cluster has no other resource manager; leave it out"),
}
# These are refused, each with its way out. A job that was stored with one keeps it, with no effect.
UNSUPPORTED = {
    "cpuclock": "the speed of the CPUs is not set; leave it out",
    "ddisk": "ask for the site's own resource for disk space; qmgr -c 'list resource' shows them",
    "deadline": "no time of completion is promised; ask an operator for a reservation",
    "depend": "write qsub -W depend=afterok:JOB",
    "geometry": "write nodes=1:ppn=A+1:ppn=B",
    "image": "nodes are not provisioned for a job; start a container in the script",
    "max_walltime": "a job has one length; write walltime",
    "min_walltime": "a job has one length; write walltime",
    "mppnodes": "write hostlist=NAME+NAME",
    "nallocpolicy": "the site's policy chooses the nodes; narrow them with feature= or hostlist=",
    "pref": "require the property with feature=NAME, or leave it out",
    "procs_bitmap": "a job cannot choose its cores; write nodes=1:ppn=N",
    "reqattr": "ask for a node's property with feature=NAME",
    "retrycc": "a job that fails is not run again; repeat the command in the script",
    "retrycount": "a job that fails is not run again; repeat the command in the script",
    "stagein": "write qsub -W stagein=LOCAL@HOST:REMOTE",
    "template": "a queue has the limits and defaults; choose one with -q",
    "termtime": "a job is not ended at a date; limit it with walltime",
    "trig": "there are no triggers; submit the action with qsub -W depend=afterany:JOB",
    "trl": "a job has one size; write procs=N and walltime",
    "vcores": "write ncpus=N",
    "wcrequeue": "a job ends at its walltime; submit its sequel with qsub -W depend=afternotok:JOB",
}
# A site that defines one of these changes nothing. It may take any other name for its own use.
RESERVED = frozenset((*TIMES, *SIZES, *COUNTS, *TEXTS, *OF_HOSTS, *WIDTHS, "wd", "default_chunk"))
KNOWN = RESERVED.union(EXTENSIONS, HINTS, UNSUPPORTED)
_ADVICE = {
    "ppn": "; ppn belongs inside nodes, as in nodes=1:ppn=4",
    "h_rt": "; here it is called walltime",
    "time": "; here it is called walltime",
    "memory": "; here it is called mem",
}
# A bare shell runs in 1mb, but one that reads a profile needs this, and so does loading it (pvmem).
LEAST_MEMORY = 4 << 20
_LONGEST_VALUE = 16384


def bad_value(name: str, value: str, advice: object) -> Refused:
    shown = value if len(value) <= 80 else f"{value[:77]}..."
    return Refused(Code.BAD_VALUE, f"{name}={shown}: {advice}", f"resources.{name}")


def normalize(name: str, value: str) -> str:
    if "$" in value:
        advice = "directives are not expanded by a shell; pass the variable on qsub's command line"
        raise bad_value(name, value, advice)
    if not value or len(value) > _LONGEST_VALUE or not value.isprintable():
        raise bad_value(name, ascii(value), f"give 1 to {_LONGEST_VALUE} printable characters")
    if name in UNSUPPORTED:
        raise bad_value(name, value, f"{name} is not supported: {UNSUPPORTED[name]}")
    if name in _HARMLESS_VALUES and value.lower() not in _HARMLESS_VALUES[name][0].split("|"):
        raise bad_value(name, value, _HARMLESS_VALUES[name][1])
    try:
        if name in TIMES:
            return format_duration(parse_duration(value))
        if name == "host_mem" and value.lower() == "all":
            return "all"
        if name == "wd":
            return str(parse_flag(value))
        if name in SIZES or name == "host_mem":
            return normalize_size(value)
        if name == "signal":
            return str(parse_warning_signal(value))
        if name in COUNTS:
            return str(parse_count(value, least=-20 if name == "nice" else 0))
    except ValueError as error:
        raise bad_value(name, value, error) from None
    if " " in value:
        raise bad_value(name, value, "the value may not hold a blank")
    return value


def normalize_all(resources: Resources, site_resources: Collection[str]) -> dict[str, str]:
    """`site_resources` are the further names that this cluster has defined."""
    normal = {}
    for typed, value in resources.items():
        name = typed if typed in site_resources else typed.lower()
        if name not in KNOWN and name not in site_resources:
            name = next((each for each in site_resources if each.lower() == name), name)
        if name not in KNOWN and name not in site_resources:
            offered = KNOWN - UNSUPPORTED.keys()
            advice = _ADVICE.get(name) or did_you_mean(name, [*offered, *site_resources])
            shown = re.sub(r"[^\w.-]", "?", typed[:64])
            detail = f"there is no resource '{shown}'{advice}"
            raise Refused(Code.UNKNOWN_RESOURCE, detail, f"resources.{shown}")
        normal[name] = normalize(name, value)
    return normal


def amount(name: str, value: str) -> int | None:
    """A normal value in seconds, bytes or units; None if it is not a quantity."""
    if name in TIMES:
        return parse_duration(value)
    if name in SIZES or (name == "host_mem" and value != "all"):
        return parse_size(value)
    return int(value) if re.fullmatch("-?[0-9]{1,9}", value) else None


def limit(resources: Resources, name: str) -> int:
    """The amount asked for, or 0 for none."""
    return (amount(name, resources[name]) or 0) if name in resources else 0
