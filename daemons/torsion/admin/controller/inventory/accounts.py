"""The users and groups of an inventory."""

import re

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_identity

from torsion.admin.controller.inventory.values import Fields, Mistakes, Value
from torsion.admin.controller.site.description import User
from torsion.model.cluster.account_names import GROUP_NAME, HOST_PATTERN, USER_NAME
from torsion.model.cluster.attributes import split_list
from torsion.model.cluster.settings import GROUP_LISTS, USER_LISTS

_LOCAL = "[A-Za-z_][A-Za-z0-9_.-]{0,31}"
_USER = rf"{_LOCAL}|\w[\w.-]*(@[\w.-]+|\\\w[\w.-]*)"
_GROUP = rf"{_LOCAL}|(?=.*[ @\\])(\w[\w.-]*\\)?\w[\w. -]*(@[\w.-]+)?"
_NAME_ADVICE = (
    "a name has up to 32 letters, digits and -._, and starts with a letter; a directory's is "
    "NAME@DOMAIN or DOMAIN\\NAME"
)
_FIELDS = ("uid", "group", "groups", "home", "shell", "comment", "ssh_keys")
# Distributions give their own accounts the ids below 1000, and the kernel keeps two near 65535.
_FIRST_ID, _LAST_ID, _KEPT_IDS = 1000, 2**31 - 1, (65534, 65535)


def read_groups(cluster: Fields) -> dict[str, int]:
    groups = {}
    owners: dict[int, str] = {}
    for name, value in cluster.collection("pbs_groups", Value.named_entries).items():
        with cluster.mistakes.noted():
            _check_name(_GROUP, name, value)
            fields = Fields(value.entries(), cluster.mistakes)
            fields.admit_only(("gid",), "setting of a group")
            groups[name] = _claim("gid", name, value, owners)
    return groups


def read_users(cluster: Fields, groups: dict[str, int]) -> tuple[User, ...]:
    users = []
    owners: dict[int, str] = {}
    group_with = {gid: name for name, gid in groups.items()}
    for name, value in cluster.collection("pbs_users", Value.named_entries).items():
        with cluster.mistakes.noted():
            user = _user(name, value, cluster.mistakes, owners)
            if not user.group and group_with.get(user.uid, name) != name:
                taken = f"{name}'s own group would get the gid of {group_with[user.uid]}"
                raise value.mistake(f"{taken}; change one, or give {name} a `group`")
            users.append(user)
    return tuple(users)


def _user(name: str, value: Value, mistakes: Mistakes, owners: dict[int, str]) -> User:
    fields = Fields(value.entries(), mistakes)
    fields.admit_only(_FIELDS, "setting of a user")
    _check_name(_USER, name, value)
    return User(
        name=name,
        group=fields.read("group", _group_name, ""),
        groups=fields.read("groups", _group_names, ()),
        home=fields.read("home", Value.path, ""),
        shell=fields.read("shell", Value.path, ""),
        comment=fields.read("comment", lambda v: v.matching("[^:]*", "leave out the colon"), ""),
        ssh_keys=fields.read("ssh_keys", lambda v: tuple(map(_public_key, v.items())), ()),
        uid=_claim("uid", name, value, owners),
    )


def _claim(kind: str, name: str, value: Value, owners: dict[int, str]) -> int:
    given = value.entries().get(kind)
    if not given:
        raise value.mistake(f"give it a {kind}, so that it is the same on every host")
    number = given.number(_FIRST_ID, _LAST_ID)
    if number in _KEPT_IDS:
        raise given.mistake("the system keeps that one; choose another")
    if owners.setdefault(number, name) != name:
        raise given.mistake(f"{owners[number]} has that {kind} too; give each its own")
    return number


def _check_name(pattern: str, name: str, value: Value) -> None:
    if not re.fullmatch(pattern, name, re.ASCII):
        raise value.mistake(_NAME_ADVICE)


def account_name(value: Value) -> str:
    return value.matching(_USER, _NAME_ADVICE)


def _group_name(value: Value) -> str:
    return value.matching(_GROUP, _NAME_ADVICE)


def _group_names(value: Value) -> tuple[str, ...]:
    return tuple(map(_group_name, _names(value, GROUP_NAME, groups=True)))


def list_items(attribute: str, value: Value) -> list[Value]:
    """The items of one of qmgr's lists."""
    if attribute not in (*USER_LISTS, *GROUP_LISTS):
        return value.words()
    name = GROUP_NAME if attribute in GROUP_LISTS else USER_NAME
    return _names(value, rf"[+-]?{name}(@{HOST_PATTERN})?", attribute in GROUP_LISTS)


def _names(value: Value, pattern: str, groups: bool) -> list[Value]:
    """Splits a list at spaces, except within what may be one name from a directory service."""
    found: list[Value] = []
    for item in value.items():
        for text in split_list(item.exact_text()):
            piece = Value(text, item.name, item.where)
            if " " not in text or not re.fullmatch(pattern, text):
                found += piece.words()
            elif isinstance(value.data, list) or (groups and re.search(r"[@\\]", text)):
                found.append(piece)
            else:
                several = ", ".join(text.split())
                raise piece.mistake(f"write ['{text}'] for one name, or [{several}] for several")
    return list({each.data: each for each in found}.values())


def _public_key(value: Value) -> str:
    if "PRIVATE KEY" in str(value.data):
        raise Value(None, value.name, value.where).mistake("this is a private key; give the .pub")
    line = value.text()
    key = re.search(r"(?:^|\s)((?:ssh|ecdsa|sk)-\S+ +AAAA\S+)", line)  # options may come first
    try:
        load_ssh_public_identity(key[1].encode() if key else b"")
    except (ValueError, UnsupportedAlgorithm):
        raise value.mistake("paste the whole line of a public key, `ssh-ed25519 AAAA...`") from None
    return line
