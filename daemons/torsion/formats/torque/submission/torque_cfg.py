"""Parses torque.cfg, which holds a site's settings for qsub."""

import re
from difflib import get_close_matches


def parse_torque_cfg(data: bytes) -> dict[str, str]:
    """Returns the settings by upper-case name."""
    lines = data.decode("utf-8-sig", "surrogateescape").splitlines()
    settings = (line.partition("#")[0].replace("=", " ", 1).split(None, 1) for line in lines)
    return {
        words[0].upper(): words[1].strip().strip("\"'") for words in settings if len(words) == 2
    }


def check_submit_filter(data: bytes) -> None:
    """Raises ValueError if a line is meant to name the filter and does not: it may guard access."""
    if b"\0" in data:
        raise ValueError("it holds NUL bytes, as UTF-16 does; the operator saves it as UTF-8")
    for number, line in enumerate(data.decode("utf-8-sig", "replace").splitlines(), 1):
        name = re.split(r"[\s=#]", line.strip(), maxsplit=1)[0].upper()
        meant = get_close_matches(name[:64], ["SUBMITFILTER"], cutoff=0.75)
        if meant and not parse_torque_cfg(line.encode()).get("SUBMITFILTER"):
            advice = "the operator writes SUBMITFILTER /path/to/program"
            raise ValueError(f"line {number} is {line[:80]!a}; {advice}")
