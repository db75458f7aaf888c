"""Writes an imported inventory's text, and keeps the old site's source of each line."""

from collections.abc import Iterator

from torsion.admin.controller.editing.spelling import Data, as_data, block, key_text
from torsion.admin.controller.editing.values import nested, typed
from torsion.admin.controller.importing.machines import Machines
from torsion.admin.controller.importing.old_site import OldSite
from torsion.admin.controller.importing.translation import AS_VARIABLES, Translation, has_no_effect
from torsion.admin.head.drift.configuration import SERVER, Key, Values
from torsion.model.cluster.object_kinds import OBJECT_KINDS
from torsion.protocol.client.requests import QmgrObject

Line = tuple[str, str]  # its text, and where it came from
_OPENING = """\
---
# Made by `torsion import`, and yours to edit. docs/reference/inventory.md lists the variables.
# Ansible must be able to log in to each host and become root."""
_CLOSING = """
    # What the imported files do not say:
    # pbs_shared_dirs: [/home]  # directories that every host mounts
    # pbs_users: {alice: {uid: 2001}}  # accounts that site.yml should create"""
_REMARKS = {"next_job_number": "  # the least; numbers never go back"}


def inventory_lines(old: OldSite, machines: Machines, site: Translation) -> Iterator[Line]:
    yield from _own(_OPENING)
    sources = {machine.name: machine.where for machine in machines.all}
    for group, hosts in site.groups().items():
        yield from _own(f"\n{group}:\n  hosts:")
        for name, variables in hosts.items():
            yield f"    {block(name, as_data(variables), one_line=True)[0]}", sources[name]
    yield from _own("\nall:\n  vars:")
    if site.server_name != machines.head.name:
        line = f"    {block('pbs_server_name', as_data(site.server_name))[0]}  # as in job ids"
        yield line, old.lines.get((SERVER, "server_name"), "--server")
    for entry, value in site.variables.items():
        data = as_data(typed(QmgrObject.SERVER, entry, value))
        yield f"    {block(AS_VARIABLES[entry], data)[0]}", old.line(SERVER, entry)
    for kind, named in site.objects.items():
        yield from _own(f"    {OBJECT_KINDS[kind].variable}:") if named else ()
        yield from _objects(old, QmgrObject(kind), named)
    yield from _own("    pbs_queues:")
    yield from _objects(old, QmgrObject.QUEUE, site.queues)
    yield from _own("\n    pbs_server_attributes:")
    yield from _attributes(old, SERVER, as_data(nested(QmgrObject.SERVER, site.settings)), " " * 6)
    yield from _own(_CLOSING)


def _objects(old: OldSite, target: QmgrObject, named: dict[str, Values]) -> Iterator[Line]:
    for name, values in named.items():
        key = target, name
        yield f"      {key_text(name, False)}:", old.line(key)
        yield from _attributes(old, key, as_data(nested(target, values)), " " * 8)


def _attributes(old: OldSite, key: Key, data: Data, indent: str, above: str = "") -> Iterator[Line]:
    assert isinstance(data, dict)
    for name, value in data.items():
        entry = above + name
        if isinstance(value, dict):
            yield f"{indent}{key_text(name, False)}:", old.line(key)
            yield from _attributes(old, key, value, f"{indent}  ", f"{name}.")
        else:
            remark = (
                "  # has no effect" if has_no_effect(key[0], entry) else _REMARKS.get(entry, "")
            )
            yield indent + block(name, value)[0] + remark, old.line(key, entry)


def _own(text: str) -> Iterator[Line]:
    return ((line, "") for line in text.split("\n"))
