"""Writes a job's trace as tracejob shows it."""

import textwrap
from datetime import datetime, tzinfo

from torsion.formats.torque.listings.documents import plain
from torsion.protocol.client.replies import TraceLine


def trace_heading(job_id: str) -> str:
    return f"\nJob: {job_id}\n\n"


def trace_line(line: TraceLine, zone: tzinfo, width: int = 0, name_member: bool = False) -> str:
    """Not wrapped if `width` is 0. Accounting records have whole seconds, as in their file."""
    moment = datetime.fromtimestamp(line.at, zone)
    fraction = "" if line.source == "A" else f".{moment.microsecond // 1000:03d}"
    lead = f"{f'{moment:%m/%d/%Y %H:%M:%S}{fraction}':<20} {line.source:<5}"
    text = plain(line.text)
    if name_member and line.member is not None:
        text = f"[{line.member}] {text}"
    if width:
        room = max(20, width - len(lead))
        pieces = textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)
        text = f"\n{' ' * len(lead)}".join(pieces)
    return f"{lead}{text}\n"
