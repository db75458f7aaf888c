"""Fetches the head's part of a backup, and writes the backup on the controller."""

from datetime import UTC, datetime
from pathlib import Path

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion import __version__
from torsion.admin.controller.inventory.ansible_internals import vault_encrypt
from torsion.admin.controller.site import ledger
from torsion.admin.controller.site.backups import FORMAT, Backup, Manifest
from torsion.admin.controller.site.playbook_run import PlaybookRun
from torsion.model.errors import Failure


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        now, name = datetime.now(UTC), run.site.server_name
        path = Path(self._task.args["dest"]).expanduser().absolute()
        if path.suffix != ".tar":
            path /= f"{name}-{now:%Y%m%d-%H%M%S}.tar"
        before_purge = self._task.args.get("before_purge", False)
        if before_purge and not self.module("backup", variables)["has_data"]:
            return {"changed": False}
        try:
            return self._back_up(run, host, variables, path, now)
        except (Failure, OSError) as error:
            if not before_purge:
                raise
            raise Failure(
                f"nothing was purged, since no backup can be made: {error}. Fix that, name another"
                " place with torsion_backup, or uninstall without torsion_purge"
            ) from None

    def _back_up(
        self, run: PlaybookRun, host: str, variables: Variables, path: Path, now: datetime
    ) -> Result:
        name, rehearsal = run.site.server_name, self._task.args.get("rehearse", False)
        if path.exists():
            raise Failure(f"{path} exists; give torsion_backup a new name, or a directory")
        if self._task.check_mode and rehearsal:
            return {"changed": False}
        if self._task.check_mode:
            self.say(f"would write {path}")
            return {"changed": True, "path": str(path)}
        if not path.parent.exists():
            path.parent.mkdir(mode=0o700, parents=True)
            path.with_name(".gitignore").write_text("*\n")
        remote = self._connection._shell.join_path(self._make_tmp_path(), "head.tar.gz")
        if_stopped = self._task.args.get("before_purge", False)
        digest = self.module("backup", variables, archive=remote, if_stopped=if_stopped)["sha256"]
        fetched = Path(run.directory, "head.tar.gz")
        self._connection.fetch_file(remote, str(fetched))
        install_state = (
            run.heads.ledger or self.module("head_file", variables, path=ledger.PATH)["text"]
        )
        install_state = install_state or ledger.Ledger().text()
        encrypted = vault_encrypt(self._loader, run.secret)
        taken = f"{now:%Y-%m-%d %H:%M:%S} UTC"
        manifest = Manifest(FORMAT, name, __version__, taken, "".join(digest), host)
        Backup(manifest, install_state.encode(), encrypted or f"{run.secret}\n".encode()).write(
            path, fetched
        )
        if rehearsal:
            path.unlink()
            return {"changed": False}
        how = "encrypted with the vault password" if encrypted else "unencrypted"
        self.say(f"wrote {path}", f"it holds users' scripts, and the cluster's secret {how}")
        return {"changed": True, "path": str(path)}
