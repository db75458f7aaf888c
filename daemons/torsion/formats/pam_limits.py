"""Parses limits.conf, the file from which pam_limits sets the limits of a login."""

import re

from torsion.protocol.supervisor import LimitRule

# Each item is named after its RLIMIT, and has the size of its unit in the file.
_ITEMS = {
    **dict.fromkeys(("core", "data", "fsize", "memlock", "rss", "stack", "as"), 1024),
    **dict.fromkeys(("nofile", "nproc", "locks", "sigpending", "msgqueue", "rtprio", "rttime"), 1),
    "cpu": 60,
    "nice": 1,
}
_NOT_LIMITS = ("maxlogins", "maxsyslogins", "priority", "nonewprivs", "chroot")
_LARGEST = 1 << 62


def parse_limits(data: bytes, source: str) -> tuple[list[LimitRule], list[str]]:
    """Returns the rules, and a warning for each line that is passed over, as PAM passes it over."""
    rules, warnings = [], []
    for number, line in enumerate(data.decode("utf-8-sig", errors="replace").split("\n"), 1):
        match line.partition("#")[0].split():
            case []:
                continue
            case [domain, "-"]:
                rules.append(LimitRule(domain))
            case [_, _, item, *_] if item.lower() in _NOT_LIMITS:
                continue
            case [domain, kind, item, value, *_] if rule := _rule(
                domain, kind.lower(), item.lower(), value.lower()
            ):
                rules.append(rule)
            case _:
                advice = "write a line such as `* soft nofile 4096`"
                warnings.append(f"{source}:{number}: this sets no limit for jobs; {advice}")
    return rules, warnings


def _rule(domain: str, kind: str, item: str, text: str) -> LimitRule | None:
    if kind not in ("soft", "hard", "-") or item not in _ITEMS:
        return None
    if item == "nice" and re.fullmatch("-?[0-9]{1,9}", text):
        value = 20 - max(-20, min(19, int(text)))
    elif text in ("unlimited", "infinity", "-1"):
        value = -1
    elif re.fullmatch("[0-9]{1,30}", text):
        value = int(text) * _ITEMS[item]
    else:
        return None
    value = -1 if value > _LARGEST else value
    return LimitRule(domain, item.upper(), value, soft=kind != "hard", hard=kind != "soft")
