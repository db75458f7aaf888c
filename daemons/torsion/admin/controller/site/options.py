"""The options of one run of a playbook, and the hosts that it is to act on.

Ansible ignores a variable that nothing reads, and only warns of a host pattern that matches
nothing. Either would let a typing mistake widen a run to the whole cluster, so both are refused.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import msgspec

from torsion.admin.controller.inventory.values import Mistake, Mistakes, Value
from torsion.admin.controller.remote.patterns import expand_range, select, terms_of
from torsion.admin.controller.site.description import Site
from torsion.model.errors import Failure, did_you_mean, listed

PREFIX = "torsion_"
OPTIONS_OF = {
    "add_node": (),
    "backup": ("backup",),
    "check": (),
    "drain": ("nodes", "reason", "wait", "force"),
    "reconfigure": (),
    "remove_node": ("nodes", "wait", "force"),
    "restore": ("backup", "force"),
    "resume": ("nodes", "reboot", "batch", "wait", "force"),
    "rollback": (),
    "rotate_secrets": ("force",),
    "site": ("force",),
    "uninstall": ("nodes", "wait", "force", "purge", "backup"),
    "upgrade": ("batch", "backup"),
}
# For each playbook, a flag and the options that have no effect unless that flag is true.
_ONLY_WITH = {"resume": ("reboot", ("batch", "wait", "force")), "uninstall": ("purge", ("backup",))}
# What people type when they mean to choose hosts.
_WORDS_FOR_NODES = ("node", "host", "hosts", "limit", "target", "targets")
_WORDS_FOR_CHECK = ("check", "dry_run", "dryrun")
# Ansible gives this name to the words of an -e that have no `=`.
_LOOSE_WORDS = "_raw_params"
_SECONDS_FOR_EVICTED_JOBS = 600


class Options(msgspec.Struct, frozen=True):
    nodes: tuple[str, ...] = ()  # inventory names; for remove_node, the names as they were typed
    force: bool = False
    purge: bool = False
    reboot: bool = False
    wait: float = 7 * 86400
    reason: str = ""
    backup: str = "backups"
    batch: tuple[str, ...] = ()


def is_meant_for_us(name: str, on_command_line: bool) -> bool:
    """A bare word such as `nodes` counts only after -e, since an inventory may have its own."""
    word = _plain(name)
    if word.startswith(PREFIX) or name == _LOOSE_WORDS:
        return True
    if on_command_line and word in (*_READERS, *_WORDS_FOR_NODES, *_WORDS_FOR_CHECK):
        return True
    # A mistyped prefix, as in torison_nodes or torsionnodes.
    return word[:1] in "tor" and any(
        get_close_matches(word.removesuffix(option), [PREFIX], 1, 0.75)
        for option in (*_READERS, *_WORDS_FOR_NODES)
        if word.endswith(option)
    )


def read_options(
    playbook: str,
    given: Mapping[str, Value],
    limit: str | None,
    site: Site,
    groups: Mapping[str, Sequence[str]],
    mistakes: Mistakes,
) -> Options:
    """`given` has the variables that are meant for us, and `limit` is --limit as it was typed."""
    values, fields = {}, dict[str, Any]()
    for name, value in given.items():
        with mistakes.noted():
            option = _option_named(name, value, playbook)
            values[option], fields[option] = value, _READERS[option](value)
    flag, dependents = _ONLY_WITH.get(playbook, ("", ()))
    for option in dependents:
        if option in values and not fields.get(flag):
            advice = f"{playbook} uses it only with `-e {PREFIX}{flag}=true`; add that, or drop it"
            mistakes.add(values[option].mistake(advice))
    if playbook == "restore" and "backup" not in values:
        mistakes.add(Mistake(f"Name the backup, as in `-e {PREFIX}backup=backups/FILE.tar`"))
    if playbook == "uninstall":  # it refuses while jobs run, unless it is told to wait or end them
        fields.setdefault("wait", _SECONDS_FOR_EVICTED_JOBS if fields.get("force") else 0)
    # The hosts are judged only when it is clear what is to be done to them.
    mistakes.raise_any()
    if "nodes" in OPTIONS_OF[playbook]:
        fields.pop("nodes", None)
        with mistakes.noted():
            _refuse_limit(playbook, limit)
            nodes = _chosen(playbook, Options(**fields), values.get("nodes"), site, groups)
            fields["nodes"] = tuple(nodes)
    mistakes.raise_any()
    return Options(**fields)


def limit_mistakes(
    terms: Sequence[str], matches: Callable[[str], bool], known: Sequence[str]
) -> Iterator[Mistake]:
    """`terms` are those of a --limit that was given. Ansible takes an empty one for all hosts."""
    if not terms:
        yield Mistake("--limit is empty, which would mean every host; name some, or leave it out")
    for word in (term.lstrip("!&") for term in terms):
        if not (word in known or matches(word)):
            advice = did_you_mean(word, known) or "; use the names that the inventory has"
            yield Mistake(f"--limit names {word}, which matches no host or group{advice}")


def _plain(name: str) -> str:
    return re.sub(r"[-.\s]", "_", name.strip().lower())


def _option_named(name: str, value: Value, playbook: str) -> str:
    option, taken = name.removeprefix(PREFIX), [PREFIX + each for each in OPTIONS_OF[playbook]]
    if name in taken:
        return option
    if name == _LOOSE_WORDS:
        advice = "write NAME=VALUE, with no blank after a comma, and quote a value that has blanks"
        raise Mistake(f'{value.where}: "{value.data}" belongs to no option; {advice}')
    word = _plain(name).removeprefix(PREFIX)
    if word in _WORDS_FOR_CHECK:
        raise value.mistake("there is no such option; for a dry run, give --check")
    meant = "nodes" if word in _WORDS_FOR_NODES else _closest_option(word)
    is_option = name == PREFIX + meant
    fault = f"{playbook} does not use it" if is_option else "there is no such option"
    if PREFIX + meant in taken:
        raise value.mistake(f"{fault} (did you mean {PREFIX}{meant}?)")
    if meant == "nodes" and playbook != "backup":
        raise value.mistake(f"{fault}; choose the hosts of {playbook} with --limit")
    if is_option:
        fault += f" (it is for {listed(each for each, its in OPTIONS_OF.items() if meant in its)})"
    raise value.mistake(f"{fault}; {playbook} takes {listed(taken) if taken else 'no options'}")


def _closest_option(word: str) -> str:
    if suffixes := [option for option in _READERS if word.endswith(option)]:
        return suffixes[0]
    return "".join(get_close_matches(word.rpartition("_")[2], _READERS, 1))


def _refuse_limit(playbook: str, limit: str | None) -> None:
    if limit is not None:
        raise Mistake(
            f"--limit does not choose the hosts of {playbook}; leave it out, and name them with"
            f" `-e {PREFIX}nodes={limit or 'NAMES'}`"
        )


def _chosen(
    playbook: str,
    options: Options,
    typed: Value | None,
    site: Site,
    groups: Mapping[str, Sequence[str]],
) -> list[str]:
    hosts = site.hosts if playbook == "uninstall" else site.nodes
    kind = "host" if playbook in ("uninstall", "remove_node") else "node"
    if not typed:
        if playbook == "resume" and not options.reboot:
            return [host.name for host in hosts]
        every = "" if playbook == "remove_node" else f", or give `-e {PREFIX}nodes=all`"
        raise Mistake(f"Name the {kind}s, as in `-e {PREFIX}nodes=node3,node4`{every}")
    pattern = _pattern(typed)
    terms = terms_of(pattern)
    if playbook == "remove_node":  # its hosts may have left the inventory, so the ledger is asked
        try:
            return list(dict.fromkeys(name for term in terms for name in expand_range(term)))
        except Failure as failure:
            raise typed.mistake(failure) from None
    if all(term[0] in "!&" for term in terms):
        raise typed.mistake(f"say what to start from, as in all,{pattern}")
    names = {host.name for host in hosts}
    within = {name: members for name, all_ in groups.items() if (members := names & set(all_))}
    try:
        chosen = select(pattern, hosts, within, kind)
    except Failure as failure:
        raise typed.mistake(failure) from None
    destroys = playbook == "uninstall" or options.force or options.reboot
    is_lone_name = len(hosts) == 1 and pattern.lower() in map(str.lower, hosts[0].names)
    spelled_out = is_lone_name or "all" in map(str.lower, terms)
    if destroys and len(chosen) == len(hosts) and not spelled_out:
        raise typed.mistake(f"that is every {kind}; if you mean it, give `-e {PREFIX}nodes=all`")
    return chosen


def _pattern(value: Value) -> str:
    items = value.items()
    if not (items and all(isinstance(each.data, str) and terms_of(each.data) for each in items)):
        raise value.mistake("it names no host; give names, with commas between them")
    return ",".join(" ".join(str(each.data).split()) for each in items)


def _flag(value: Value) -> bool:
    word = _text(value, "true or false").lower()
    return word == "on" if word in ("on", "off") else value.flag()


def _seconds(value: Value) -> float:
    if not re.fullmatch(r"[0-9]{1,10}(\.[0-9]+)?", _text(value, "a number of seconds")):
        raise value.mistake("give a number of seconds")
    return float(value.text())


def _batch(value: Value) -> tuple[str, ...]:
    """Ansible takes a batch of 0 for all hosts at once."""
    sizes = [str(each.data) for each in value.items()]
    if not (sizes and all(re.fullmatch("[1-9][0-9]*|([1-9][0-9]?|100)%", n) for n in sizes)):
        raise value.mistake("give a number of hosts from 1 up, or a share such as 25%")
    return tuple(sizes)


def _text(value: Value, wanted: str) -> str:
    if not isinstance(value.data, str) or not value.data.strip():
        raise value.mistake(f"give {wanted}")
    return value.text()


_READERS: dict[str, Callable[[Value], object]] = {
    "nodes": _pattern,
    "force": _flag,
    "purge": _flag,
    "reboot": _flag,
    "wait": _seconds,
    "reason": lambda value: _text(value, "a few words") if value.data else "",
    "backup": lambda value: _text(value, "a path"),
    "batch": _batch,
}
