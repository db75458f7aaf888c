"""An edit of the inventory, which is written only if it has the effect that was meant."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from torsion.admin.controller.drift.declared import declared_by
from torsion.admin.controller.editing import files
from torsion.admin.controller.editing.document import Route, Uneditable
from torsion.admin.controller.editing.places import Place, Places
from torsion.admin.controller.editing.spelling import Scalar
from torsion.admin.controller.inventory.loading import load, sources_of
from torsion.admin.controller.inventory.source import shown
from torsion.admin.controller.site.description import Site
from torsion.admin.head.drift.configuration import Configuration, named
from torsion.admin.head.drift.differences import unequal
from torsion.model.errors import Failure, Refused, listed
from torsion.protocol.client.requests import QmgrObject


class InventoryEdit:
    """An edit in progress. Code that changes a file puts the intended result in `after`."""

    def __init__(self, sources: Sequence[str]) -> None:
        self._sources = sources
        self.inventory = load(sources, look_up=())
        self.places = Places(self.inventory)
        self.before = declared_by(self.inventory)
        self.after: Configuration = {key: dict(values) for key, values in self.before.items()}
        self.moved: set[str] = set()  # the hosts that join or leave a group

    def put(self, place: Place, route: Route, value: object) -> None:
        """Sets the value at a route within a place. None removes it."""
        route = (*place.route, *route)
        self.check_written_out(place, route)
        if value is not None:
            place.document.set(route, value)
        elif place.document.get(route) is not None:
            place.document.remove(route)

    def check_written_out(self, place: Place, route: Route) -> None:
        for depth in range(1, len(route) + 1):
            found = place.document.get(route[:depth])
            items = found if isinstance(found, list) and depth == len(route) else [found]
            if any(isinstance(item, Scalar) and item.computed for item in items):
                name = ".".join(map(str, route[len(place.route) : depth]))
                fault = f"{name} is a template or encrypted, and would be lost"
                raise Failure(f"cannot edit {shown(place.path)}: {fault}; change it by hand")

    def finish(self, dry_run: bool, next_step: str = "") -> None:
        changes = self.places.changes()
        drafts = {path: new for path, (_, new) in changes.items()}
        known = {host.name for host in self.inventory.site.hosts}
        result = load(self._sources, self.moved - known, drafts)
        surprises = [*self._unintended(declared_by(result)), *self._side_effects(result.site)]
        if surprises:
            fault = f"the edit would leave {listed(surprises, 6)} other than meant"
            raise Failure(f"nothing was changed, since {fault}; make it by hand")
        if not dry_run:
            files.replace_all(changes)
        files.print_changes(changes)
        written = f"Wrote {listed(map(shown, changes))}. {next_step}".strip()
        print("Nothing was written: this is a dry run." if dry_run else written)

    def _unintended(self, result: Configuration) -> Iterator[str]:
        for key in self.after | result:
            for attribute, meant, _ in unequal(key[0], self.after.get(key), result.get(key)):
                # A new node takes from its groups what it is not given, and brings its names.
                inherited = key[0] is QmgrObject.NODE and key[1] in self.moved and attribute
                if not (inherited and not meant) and not (
                    attribute == "host_aliases" and self.moved
                ):
                    yield named(key, attribute)

    def _side_effects(self, new: Site) -> Iterator[str]:
        """Yields unintended changes to what is not part of the server's configuration."""
        old = self.inventory.site
        if (len(old.hosts) == 1) != (len(new.hosts) == 1):
            return  # a lone machine has another address and other storage
        hosts = {host.name: host for host in new.hosts}
        for host in old.hosts:
            now = hosts.get(host.name)
            if host.name not in self.moved:
                same = now and host == replace(
                    now,
                    np=host.np,
                    gpus=host.gpus,
                    properties=host.properties,
                    attributes=host.attributes,
                )
            else:
                same = not now or (host.address, host.aliases) == (now.address, now.aliases)
            if not same:
                what = "address or aliases" if host.name in self.moved else "variables"
                yield f"the {what} of {host.name}"
        rest = replace(new, hosts=old.hosts, settings=old.settings, queues=old.queues)
        if replace(rest, objects=old.objects) != old:
            yield "the cluster's other variables"


@contextmanager
def opened(given: Sequence[str] | None) -> Iterator[InventoryEdit]:
    sources = sources_of(given)
    with files.locked(Path(sources[0])):
        try:
            yield InventoryEdit(sources)
        except Uneditable as error:
            raise Failure(f"cannot edit the inventory: {error}; make the change by hand") from None
        except Refused as refusal:
            # Its own status is a Torque command's, which would look like a death by a signal.
            raise Failure(refusal.detail or str(refusal), 2) from None
