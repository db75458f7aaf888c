"""The command line of `torsion import`."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from shutil import copy2

from torsion.admin.controller.drift.declared import declared_by
from torsion.admin.controller.editing import draft, files
from torsion.admin.controller.editing.changes import apply_changes
from torsion.admin.controller.importing.machines import find_machines, read_hosts_file
from torsion.admin.controller.importing.maui.policy import add_maui_policy
from torsion.admin.controller.importing.old_site import OldSite, read_old_site
from torsion.admin.controller.importing.slurm.site import read_slurm_site
from torsion.admin.controller.importing.translation import Translation
from torsion.admin.controller.importing.writing import Line, inventory_lines
from torsion.admin.controller.inventory.hosts import HOST_NAME, HOST_NAME_ADVICE
from torsion.admin.controller.inventory.loading import load
from torsion.admin.controller.inventory.source import shown
from torsion.admin.controller.site.templates import COLLECTION
from torsion.admin.head.drift.configuration import SERVER, named
from torsion.admin.head.drift.differences import unequal
from torsion.commands.framework.definition import Arguments
from torsion.model.errors import Failure, Refused, listed
from torsion.model.text import one_line
from torsion.protocol.client.requests import QmgrObject

_HOSTS = Path("inventory/hosts.yml")
_SECOND_EXAMPLE = Path("inventory/six-hosts.yml")
_LEFT_OUT = "These were not carried over:"
_IMPLIED = ("default_queue", "queue_type", "host_aliases")


def run(arguments: Arguments) -> int:
    qmgr, nodes, slurm, maui, hosts_file = (
        arguments.read(flag, Path) for flag in ("--qmgr", "--nodes", "--slurm", "--maui", "--hosts")
    )
    server, dry_run = arguments.value("--server"), "-n" in arguments
    if maui and not (qmgr or nodes or slurm or server or hosts_file):
        return _add_policy(maui, dry_run)
    if bool(qmgr) == bool(slurm) or (slurm and (nodes or maui)) or (qmgr and not server):
        forms = "--qmgr DUMP --nodes FILE --server HOST, or --slurm FILE, or --maui FILE"
        raise Failure(f"give {forms}; --maui may also go with --qmgr", 2)
    if not _HOSTS.is_file():
        raise Failure(f"there is no {_HOSTS} here; first: torsion init DIR && cd DIR", 2)
    try:
        if slurm:
            old, controller = read_slurm_site(slurm)
            server = server or controller
        else:
            assert qmgr
            old = read_old_site(qmgr, nodes)
        if maui:
            add_maui_policy(maui, old)
        hosts = read_hosts_file(hosts_file) if hosts_file else []
    except Refused as refusal:
        raise Failure(refusal.detail, 2) from None
    if not server:
        raise Failure(f"{slurm} has no SlurmctldHost; name the head with --server", 2)
    if not re.fullmatch(HOST_NAME, server, re.ASCII):
        raise Failure(f"--server {server!a}: {HOST_NAME_ADVICE}", 2)
    machines = find_machines(old, server, hosts)
    site = Translation(old, machines, server)
    lines = list(inventory_lines(old, machines, site))
    text = "".join(f"{line}\n" for line, _ in lines)
    with files.locked(_HOSTS):
        _check(old, site, lines, text.encode())
        print(text + "\n" if dry_run else "", end="")
        _print("These settings have no effect here:", list(site.without_effect()))
        _print(_LEFT_OUT, old.left_out)
        _print("Look at these:", site.notes)
        if dry_run:
            print("Nothing was written: this is a dry run.")
            return 0
        _write(text.encode())
    print(f"Wrote {_HOSTS}, with the queues {listed(site.queues)}")
    print(f"and the nodes {listed((node.name for node in machines.nodes), 6)}.")
    if not hosts_file:
        print(
            "Each host's name must resolve here. If not, add --hosts, or give it an ansible_host."
        )
    print("Next: ansible-playbook site.yml")
    return 0


def _add_policy(maui: Path, dry_run: bool) -> int:
    with draft.opened(None) as edit:
        site = OldSite({key: dict(values) for key, values in edit.before.items()}, {})
        add_maui_policy(maui, site)
        wanted = site.configuration
        changes = [
            (key, attribute)
            for key, values in wanted.items()
            for attribute, _, _ in unequal(key[0], edit.before.get(key), values)
        ]
        if changes:
            apply_changes(edit, changes, wanted)
            edit.finish(dry_run, "Next: ansible-playbook site.yml")
        else:
            print("The inventory has this policy already.")
    _print(f"\n{_LEFT_OUT}", site.left_out)
    _print("Look at these:", site.notes)
    return 0


def _check(old: OldSite, site: Translation, lines: Sequence[Line], text: bytes) -> None:
    """Checks that Ansible and the templates turn the new inventory into the old site again."""

    def old_line(place: re.Match[str]) -> str:
        return lines[int(place[1]) - 1][1] or place[0]

    try:
        result = declared_by(load([str(_HOSTS)], (), {_HOSTS.resolve(): text}))
    except Failure as failure:
        message = re.sub(rf"{re.escape(str(_HOSTS))}:([0-9]+)", old_line, str(failure))
        raise Failure(message) from None
    meant = {
        SERVER: site.settings,
        **{(QmgrObject.QUEUE, name): values for name, values in site.queues.items()},
        **{(QmgrObject.NODE, name): values for name, values in site.nodes.items()},
        **{key: values for key, values in old.configuration.items() if key[0] in site.objects},
    }
    if other := [
        named(key, attribute)
        for key in meant | result
        for attribute, wanted, _ in unequal(key[0], meant.get(key), result.get(key))
        if attribute not in _IMPLIED or (wanted and attribute != "host_aliases")
    ]:
        cause = "group_vars, host_vars or templates here would override"
        raise Failure(f"nothing was changed, since {cause} {listed(other, 6)}; use a new directory")


def _write(text: bytes) -> None:
    before = _HOSTS.read_bytes()
    examples = [path.read_bytes() for path in (COLLECTION / "starter/inventory").iterdir()]
    if before not in (text, *examples):
        copy2(_HOSTS, backup := next(path for path in _backups() if not path.exists()))
        print(f"What was in {_HOSTS} is now in {shown(backup)}.")
    files.replace_all({_HOSTS.resolve(): (before, text)})
    # With `-i inventory/`, Ansible would add its hosts to the site's.
    if _SECOND_EXAMPLE.is_file() and _SECOND_EXAMPLE.read_bytes() in examples:
        _SECOND_EXAMPLE.unlink()


def _backups() -> Iterator[Path]:
    """Yields names for a backup, with an ending that Ansible ignores."""
    return (Path(f"{_HOSTS}.{number}.bak") for number in count(1))


def _print(heading: str, lines: Sequence[str]) -> None:
    if lines:
        print(heading, *(f"  {one_line(line)}" for line in lines), "", sep="\n")
