r"""Compares a typed user or group name with the name that the account database gives.

Besides `carol`, a directory service gives names such as `carol@ad.example.com`, `AD\carol` and
`domain users@ad.example.com`. An `@` therefore does not always start a host's name.
"""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

# What may be typed as the recipient of mail: an address, or a user's name in any of these forms.
MAIL_RECIPIENT = r"(?:\w[\w.-]*\\)?\w[\w.+%='$-]*(?:@[\w.-]+){0,2}"
# A name may hold blanks, but a word that starts with a sign is the next entry of a list.
_WORD = r"\w[^\s@*?,]*"
_WORDS = rf"{_WORD}(?: [^\s@*?,+-][^\s@*?,]*| - {_WORD})*"
HOST_PATTERN = r"(?:[\w.*?:-]|\[[\w!-]+\])+"
GROUP_NAME = rf"{_WORDS}(?:@[\w.-]+)?"
SHARE_HOLDER = r"\w[\w.@\\-]{0,255}"  # the user, group or account of a fair share target
# Only a directory's user has a blank in the name. Otherwise a comma is missing.
USER_NAME = rf"(?:{_WORD}(?:@[\w.-]+)?|(?=\S*\\){_WORDS}|{_WORDS}@[\w-]+\.[\w.-]+)"


def name_key(name: str) -> str:
    """A directory ignores letter case, while `Carol` and `carol` are two local accounts."""
    return name.lower() if "@" in name or "\\" in name or " " in name else name


def share_key(name: str) -> str:
    """The name under which a fair share target is stored. As in accounting, it has no blank."""
    return name_key(name).replace(" ", "_")


def same_name(typed: str, name: str) -> bool:
    """Whether `typed` is certainly the account `name`. Rights are granted only on this test."""
    return typed == name or name_key(typed) == name_key(name)


def may_mean(typed: str, name: str) -> bool:
    """Whether `typed` could be the account `name`. Rights are denied on this wider test."""
    # SSSD can be told to give names with `_` in place of each blank.
    typed, name = (each.lower().replace(" ", "_") for each in (typed, name))
    (typed_account, typed_domain), (account, domain) = _parts(typed), _parts(name)
    if typed_account != account and not fnmatchcase(account, typed_account):
        return False
    # A domain's short Windows name cannot be worked out from its full name.
    full_domain = "." in typed_domain and "@" not in typed_domain
    if not typed_domain or "\\" in typed or ("\\" in name and full_domain):
        return True
    return bool(domain) and typed_domain in (domain, domain.partition(".")[0])


def split_host(entry: str) -> tuple[str, str]:
    """The two parts of `NAME@HOST`, where an entry must have both. The name may hold an `@`."""
    name, at, host = entry.rpartition("@")
    return (name, host) if at else (entry, "")


def host_of(entry: str, is_host: Callable[[str], bool]) -> str:
    """The host of `NAME[@HOST]`, if any. A suffix with a dot may instead be the name's domain."""
    name, suffix = split_host(entry)
    is_domain = "@" not in name and re.fullmatch(r"[\w-]+\.[\w.-]+", suffix)
    return "" if is_domain and not is_host(suffix) else suffix


def possible_names(typed: str, is_host: Callable[[str], bool]) -> list[str]:
    """The names that `NAME[@HOST]` may stand for, to be looked up in this order.

    A suffix with a dot is taken for a domain unless `is_host` knows it, so that a directory's
    account that is missing is not replaced by a local one of the same first name.
    """
    return [typed, split_host(typed)[0]] if host_of(typed, is_host) else [typed]


def name_among(typed: str, names: Iterable[str], is_host: Callable[[str], bool]) -> str | None:
    """Which of `names` is meant by `NAME[@HOST]`, in its own spelling."""
    by_key = {name_key(name): name for name in names}
    keys = map(name_key, possible_names(typed, is_host))
    return next((by_key[key] for key in keys if key in by_key), None)


def mail_address(recipient: str, mail_domain: str) -> str:
    """Mail cannot be sent to a name with a Windows domain before it, or a host after its domain."""
    address = "@".join(recipient.rpartition("\\")[2].split("@")[:2])
    mailbox, at, domain = address.partition("@")
    mailbox = f'"{mailbox}"' if re.search(r"\s", mailbox) else mailbox
    return f"{mailbox}@{domain or mail_domain}" if at or mail_domain else mailbox


def _parts(name: str) -> tuple[str, str]:
    """The account and its domain, which is empty for a local account."""
    domain, backslash, account = name.rpartition("\\")
    if backslash and "@" not in account:
        return account, domain
    account, _, domain = name.partition("@")
    return account, domain
