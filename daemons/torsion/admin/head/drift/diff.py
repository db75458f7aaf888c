"""`torsion diff`: compares the inventory, or a saved configuration, with the live server."""

import json
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from torsion.admin.head.drift import differences, live
from torsion.admin.head.drift.configuration import (
    Configuration,
    configuration_of,
    named,
    saved_directives,
)
from torsion.admin.head.drift.differences import Cause, Difference
from torsion.admin.installed_code import CONTROLLER, is_controller, require
from torsion.commands.framework.definition import Arguments
from torsion.formats.torque.attribute_edits import is_node_extra
from torsion.formats.torque.qmgr_language import is_list
from torsion.model.cluster.attributes import split_list
from torsion.model.errors import Failure, Refused, listed
from torsion.model.text import one_line
from torsion.runtime.settings import Misconfigured, default_path, load_settings

_DIFFERENT, _CANNOT_COMPARE = 1, 2
_HEADINGS = {
    Cause.CHANGED: "Changed on the server. site.yml sets these back; `torsion capture` keeps them.",
    Cause.ADDED: "Only on the server. site.yml leaves these; `torsion capture` adds them.",
    Cause.PENDING: "Changed in the inventory. site.yml applies these.",
    Cause.UNKNOWN: "These differ. Only an operator is told which side was changed, and by whom.",
}
_SHORT_LIST = 6


def run(arguments: Arguments) -> int:
    try:
        if "--facts" in arguments:
            print(f"\n{json.dumps(msgspec.to_builtins(live.ask_here()))}")
            return 0
        wanted, server = _both_sides(arguments)
        found = differences.differences(wanted, server, arguments.operands)
    except Refused as refusal:
        raise Failure(refusal.detail or str(refusal), _CANNOT_COMPARE) from None
    except OSError as error:
        raise Failure(f"cannot read {error.filename}: {error.strerror}", _CANNOT_COMPARE) from None
    except (Failure, Misconfigured) as failure:
        raise Failure(str(failure), _CANNOT_COMPARE) from None
    if "--json" in arguments:
        print(json.dumps(list(map(_document, found)), indent=2))
    elif "--qmgr" in arguments or "--nodes" in arguments:
        print("".join(f"{line_for(each, 'file')}\n" for each in found), end="")
    else:
        print(_report(found), end="")
    if not found and sys.stdout.isatty() and "--json" not in arguments:
        print(f"No difference from the server {server.server}.")
    return _DIFFERENT if found else 0


def line_for(difference: Difference, side: str = "inventory") -> str:
    wanted, held, edit = difference.wanted, difference.live, difference.edit
    if not difference.attribute:
        text = "only on the server" if held else f"only in the {side}"
    elif is_list(difference.key[0], difference.attribute) and (items := _items(wanted, held)):
        text = items
    else:
        text = f"{side} {wanted or '(unset)'}, server {held or '(unset)'}"
    if edit:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(edit.at))
        text += f"  [{edit.by}, {when}]"
    return one_line(f"{named(difference.key, difference.attribute)}: {text}")


def _items(wanted: str | None, held: str | None) -> str:
    """Names the items that differ, if a list is too long to compare by eye."""
    ours, theirs = (dict.fromkeys(split_list(each or "")) for each in (wanted, held))
    if max(len(ours), len(theirs)) <= _SHORT_LIST:
        return ""
    sides = {
        "also has": [item for item in theirs if item not in ours],
        "lacks": [item for item in ours if item not in theirs],
    }
    return "; ".join(f"server {verb} {listed(items)}" for verb, items in sides.items() if items)


def _report(found: Sequence[Difference]) -> str:
    sections = (
        heading + "".join(f"\n  {line_for(each)}" for each in some) + "\n"
        for cause, heading in _HEADINGS.items()
        if (some := [each for each in found if each.cause is cause])
    )
    return "\n".join(sections)


def _document(difference: Difference) -> dict[str, object]:
    edit = difference.edit
    return {
        "object": difference.key[0],
        "name": difference.key[1],
        "attribute": difference.attribute,
        "inventory": difference.wanted,
        "server": difference.live,
        "cause": difference.cause,
        "by": edit and edit.by,
        "at": edit and edit.at,
    }


def _both_sides(arguments: Arguments) -> tuple[Configuration, live.Live]:
    if "-i" in arguments or _in_site_directory():
        require(CONTROLLER, "the code for --inventory")
        from torsion.admin.controller.drift.ask_server import live_for
        from torsion.admin.controller.drift.declared import declared_by
        from torsion.admin.controller.inventory.loading import load

        inventory = load(arguments.values("-i"), look_up=())
        server = live_for(inventory, arguments)
        return _saved(arguments, server) or declared_by(inventory), server
    server = live.ask_here()
    return _saved(arguments, server) or _last_applied(), server


def _saved(arguments: Arguments, server: live.Live) -> Configuration | None:
    """Returns the configuration in --qmgr and --nodes. What has no file counts as equal."""
    qmgr, nodes = arguments.read("--qmgr", Path), arguments.read("--nodes", Path)
    if not (qmgr or nodes):
        return None
    files = (path or Path(os.devnull) for path in (qmgr, nodes))
    saved = configuration_of(saved_directives(*files))
    has_nodes = any(target == "node" for target, _ in saved)
    if not qmgr:  # A nodes file cannot give a node's resources or rules.
        for key, values in server.configuration().items():
            if key[0] == "node" and key in saved:
                saved[key] |= {k: v for k, v in values.items() if is_node_extra(k)}
    return saved | {
        key: values
        for key, values in server.configuration().items()
        if not (has_nodes if key[0] == "node" else qmgr)
    }


def _last_applied() -> Configuration:
    settings = load_settings(default_path())
    directory = Path(settings.redis.ca_file).parent
    if not (qmgr := directory / "server.qmgr").exists():
        where = f"on {listed(settings.server_hosts)} or in the directory that has the inventory"
        raise Failure(f"this host has no copy of the inventory; run this {where}")
    # `torsion local` keeps its nodes file among the settings.
    nodes = directory / "nodes"
    nodes = nodes if nodes.exists() else Path(settings.home, "server_priv/nodes")
    return configuration_of(saved_directives(qmgr, nodes))


def _in_site_directory() -> bool:
    """Whether an inventory is at hand. It must be the user's own, since it can run programs."""
    own = os.path.isfile("ansible.cfg") and os.stat("ansible.cfg").st_uid == os.geteuid()
    chosen = not os.environ.keys().isdisjoint(("ANSIBLE_CONFIG", "ANSIBLE_INVENTORY"))
    return (own or chosen) and is_controller()
