"""Reads what `qstat -f -1` prints."""

import re


def attributes_in(listing):
    return dict(re.findall(r"^ +(\S+) = (.*)$", listing, re.MULTILINE))


def members_in(listing):
    """Each member's attributes, by its index. The listing is of an array, with `-t`."""
    blocks = re.findall(r"Job Id: \d+\[(\d+)\](.*?)(?=Job Id|\Z)", listing, re.DOTALL)
    return {int(index): attributes_in(text) for index, text in blocks}
