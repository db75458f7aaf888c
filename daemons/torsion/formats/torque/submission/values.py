"""Parses the values of qsub's options. A ValueError says what to write instead."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from torsion.formats.slurm import hostlists
from torsion.formats.typography import DOUBLE_QUOTES, SINGLE_QUOTES, unquoted
from torsion.model.errors import did_you_mean
from torsion.model.job.ranges import Ranges
from torsion.model.job.spec import Array
from torsion.model.units import parse_count

ATTRIBUTES = (
    "block", "depend", "group_list", "interactive", "job_radix", "sandbox", "stagein", "stageout",
    "umask", "x",
)  # fmt: skip
_LONGEST_NAME = 256
ACCOUNT_AT_HOST = r"[^@\s][^@]*(?:@[^@\s]+){0,2}"  # a directory's names hold an @ of their own
_BETWEEN_RESOURCES = re.compile(r",(?![0-9,-]{1,200}\])")  # not the comma of n[1,3]
_QUOTE = re.compile(f"['\"{SINGLE_QUOTES}{DOUBLE_QUOTES}]")
_QUOTED_VARIABLE = re.compile(r"(['\"])([A-Za-z_]\w*)(?:=((?:(?!\1).)*))?\1(?=,|\Z)", re.DOTALL)
_YEARS = range(1971, 2999)
_DATE_TIME = re.compile(r"((?:[0-9]{2}){2,6})(?:\.([0-5][0-9]))?")
_VARIABLE = re.compile(r" *([A-Za-z_][\w.%]*) *(=|(?=,)|\Z)", re.ASCII)
_QUOTED = re.compile(r"'([^']*)'(?=,|\Z)|\"([^\"]*)\"(?=,|\Z)")
_NEXT_VARIABLE = re.compile(r"(?<!\\),(?= *(?:[A-Za-z_]\w* *(?:[=,]|\Z)|\Z))", re.ASCII)


def parse_date_time(text: str, now: datetime) -> float:
    """`[[[[CC]YY]MM]DD]hhmm[.SS]` in `now`'s zone. What is left out makes it the next such time."""
    found = _DATE_TIME.fullmatch(text)
    if not found:
        raise ValueError("write [[[[CC]YY]MM]DD]hhmm[.SS], such as 2330 or 12240800")
    *date, hour, minute = (int(found[1][at : at + 2]) for at in range(0, len(found[1]), 2))
    try:
        moment = now.replace(hour=hour, minute=minute, second=int(found[2] or 0), microsecond=0)
        if len(date) > 2:
            year = 100 * (date[0] if len(date) == 4 else now.year // 100) + date[-3]
            if year not in _YEARS:
                raise ValueError
            return moment.replace(year=year, month=date[-2], day=date[-1]).timestamp()
        # The minute that has just begun is now, not tomorrow or next year.
        earliest = now - timedelta(minutes=1)
        for days in range(-1, 8 * 366):
            day = moment + timedelta(days)
            if day > earliest and date == [day.month, day.day][2 - len(date) :]:
                return day.timestamp()
    except (ValueError, OverflowError):
        pass
    raise ValueError("there is no such time; write [[[[CC]YY]MM]DD]hhmm[.SS]")


def parse_resources(text: str) -> list[tuple[str, str]]:
    pairs = []
    for item in filter(None, map(str.strip, _BETWEEN_RESOURCES.split(_QUOTE.sub("", text)))):
        name, equals, value = (part.strip() for part in item.partition("="))
        if name.lower() == "wd" and not equals:
            equals, value = "=", "True"
        if not name or not equals:
            raise ValueError(f"'{item[:60]}' is not name=value, such as walltime=01:00:00")
        value = re.sub(" ?([:+=]) ?", r"\1", value)
        if name.lower() == "nodes" and "[" in value:  # n[1-2]:ppn=4 is n1:ppn=4+n2:ppn=4.
            value = "+".join(each for part in value.split("+") for each in hostlists.expand(part))
        pairs.append((name, value))
    if not pairs:
        raise ValueError("write name=value, such as walltime=01:00:00")
    return pairs


def parse_variables(text: str) -> Iterator[tuple[str, str | None]]:
    """Parses -v. A name without a value yields None.

    A comma stays in a value if it is quoted, escaped, or not followed by a name.
    """
    at = 0
    while at < len(text):
        if text[at] in ", ":
            at += 1
            continue
        if whole := _QUOTED_VARIABLE.match(text, at):
            yield whole[2], whole[3]
            at = whole.end()
            continue
        name = _VARIABLE.match(text, at)
        if not name:
            raise ValueError(f"write NAME or NAME=value, not '{text[at : at + 40]}'")
        at = name.end()
        if not name[2]:
            yield name[1], None
        elif quoted := _QUOTED.match(text, at):
            yield name[1], (quoted[1] or quoted[2] or "").replace("\\,", ",")
            at = quoted.end()
        else:
            following = _NEXT_VARIABLE.search(text, at)
            end = following.start() if following else len(text)
            yield name[1], text[at:end].replace("\\,", ",")
            at = end


def parse_attributes(text: str) -> Iterator[tuple[str, str]]:
    """Parses the list of -W, whose values may hold commas of their own."""
    if not re.search("(?i)stage(?:in|out)", text):  # only a file's name could hold a quote
        text = _QUOTE.sub("", text)
    boundary = "|".join(ATTRIBUTES) if re.search("(?:^|,) ?x ?=", text) else r"\w+"
    for item in re.split(rf",(?= ?(?:{boundary}) ?=)", text.strip(" ,"), flags=re.IGNORECASE):
        name, _, value = (part.strip() for part in item.partition("="))
        if name.lower() not in ATTRIBUTES:
            advice = did_you_mean(name, ATTRIBUTES) or f"; it takes {', '.join(ATTRIBUTES)}"
            raise ValueError(f"there is no attribute '{name[:60]}'{advice}")
        if not value:
            raise ValueError(f"{name} needs a value")
        yield name.lower(), unquoted(value)


def split_limit(text: str) -> tuple[Ranges | None, int | None]:
    """`1-10%4`, either part of which may be missing."""
    indices, percent, limit = (part.strip() for part in text.partition("%"))
    try:
        most = parse_count(limit) if percent else None
    except ValueError:
        raise ValueError("end with % and the most tasks that may run at once: 1-100%10") from None
    return Ranges.parse(indices) if indices or not percent else None, most


def parse_array(text: str, pro: bool) -> Array:
    members, limit = split_limit(text)
    if members is None:
        raise ValueError("give the indices before the %, as in 1-100%10")
    if limit == 0:
        raise ValueError("with %0 no task could run; leave it out for no limit")
    return Array(members, limit or 0, pro)


def parse_word(text: str) -> str:
    if not 0 < len(text) <= _LONGEST_NAME or not text.isprintable() or " " in text:
        raise ValueError(f"give 1 to {_LONGEST_NAME} printable characters with no blanks")
    return text


def parse_group(text: str) -> str:
    """Only the server can tell a host from the domain of a directory's group."""
    return ",".join(parse_items(text, ACCOUNT_AT_HOST, "GROUP[@HOST],..."))


def parse_suffix(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", text):
        raise ValueError("write what follows `prologue.` in the file's name")
    return text


def parse_text(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it may hold only printable characters, in UTF-8")
    return text


def name_from(path: str) -> str:
    """The name of a job that was given none."""
    name = path.rpartition("/")[2][:_LONGEST_NAME]
    return "".join(each if each.isprintable() and each != " " else "_" for each in name) or "STDIN"


def parse_letters(text: str, allowed: str, alone: str) -> str:
    """Accepts any of the letters in `allowed`, or exactly one of those in `alone`."""
    letters = "".join(dict.fromkeys(text.lower().replace(",", "")))
    if letters not in tuple(alone) and not (letters and set(letters) <= set(allowed)):
        raise ValueError(f"write any of the letters {allowed}, or {' or '.join(alone)} alone")
    return letters


def parse_choice(text: str, *choices: str) -> str:
    if text.lower() not in choices:
        raise ValueError(f"choose one of {', '.join(choices)}")
    return text.lower()


def parse_items(text: str, pattern: str, form: str) -> tuple[str, ...]:
    items = tuple(filter(None, (unquoted(each.strip()) for each in parse_text(text).split(","))))
    if not items or not all(re.fullmatch(pattern, item) for item in items):
        raise ValueError(f"write {form}")
    return items


def parse_priority(text: str) -> int:
    if not re.fullmatch("[-+]?[0-9]{1,4}", text) or not -1024 <= int(text) <= 1023:
        raise ValueError("write a whole number from -1024 to 1023")
    return int(text)


def parse_umask(text: str) -> int:
    if not re.fullmatch("0?[0-7]{1,3}", text):
        raise ValueError("write the umask in octal, such as 022")
    return int(text, 8)
