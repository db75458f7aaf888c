"""What one run of a playbook has worked out on the controller.

Ansible runs each task for each host in a process of its own, so they share it through the run's
private directory, which Ansible removes at the end.
"""

import fcntl
import secrets
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from torsion.admin.controller.site.description import Site
from torsion.admin.controller.site.heads import Choice
from torsion.admin.controller.site.keys import Keys, Trust, create_secret
from torsion.admin.controller.site.templates import Templates
from torsion.admin.layout import Layout
from torsion.model.errors import Failure

_NOTICE = "From Torsion's inventory. site.yml undoes any edit."


class PlaybookRun(msgspec.Struct, frozen=True, dict=True):
    directory: str
    secret: str  # empty while the cluster has none
    secret_file: str
    overrides: str  # the site's own templates
    heads: Choice
    trust: Trust = Trust()

    @property
    def accounting_archive(self) -> Path:
        return Path(self.directory, "accounting.tar.gz")

    @cached_property
    def site(self) -> Site:
        """This is read only on demand, since it grows with the number of hosts."""
        return msgspec.msgpack.decode(Path(self.directory, "site").read_bytes(), type=Site)

    @staticmethod
    def load(directory: Path) -> "PlaybookRun":
        try:
            return msgspec.msgpack.decode((directory / "plan").read_bytes(), type=PlaybookRun)
        except FileNotFoundError:
            raise Failure("run the role torsion.cluster.inventory first") from None

    def save(self, site: Site) -> None:
        Path(self.directory).mkdir(mode=0o700, exist_ok=True)
        Path(self.directory, "plan").write_bytes(msgspec.msgpack.encode(self))
        Path(self.directory, "site").write_bytes(msgspec.msgpack.encode(site))

    def amend(self, site: Site | None = None, **fields: Any) -> "PlaybookRun":
        """Saves changes for the tasks that follow, and drops the cached templates."""
        amended = msgspec.structs.replace(self, **fields)
        amended.save(site or self.site)
        for rendered in Path(self.directory).glob("made-*.j2"):
            rendered.unlink()
        return amended

    def once(self, name: str, make: Callable[[], bytes]) -> Path:
        """Returns a cached file. The first process that asks makes it, while the others wait."""
        path = Path(self.directory, f"made-{name.replace('/', '-')}")
        with Path(f"{path}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                path.write_bytes(make())
        return path

    def keys(self, dry_run: bool) -> Keys:
        """A new cluster gets its secret here, so a run that stops earlier leaves none behind."""

        def new_secret() -> bytes:
            if dry_run:
                return secrets.token_hex().encode()
            path = Path(self.secret_file)
            create_secret(path)
            path.with_name(".gitignore").write_text("*\n")
            return path.read_bytes()

        return Keys(self.secret or self.once("secret", new_secret).read_text(), self.trust)

    def render(
        self, template: str, host: str, dry_run: bool, hostvars: Any = None, **extra: object
    ) -> str:
        """A template that does not depend on the host is rendered once for all hosts."""
        templates = Templates(_NOTICE, [Path(self.overrides)])
        keys = self.keys(dry_run)

        def render(**more: object) -> str:
            cluster = {"site": self.site, "layout": Layout(), "keys": keys}
            return templates.render_for(template, hostvars, host, **cluster, **more)

        if templates.variables_of(template) <= {"site", "layout", "keys", "notice"}:
            return self.once(template, lambda: render().encode()).read_bytes().decode()
        return render(**extra, host=self.site.host(host))
