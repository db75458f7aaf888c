"""The checks that come before each part of a restore."""

from pathlib import Path

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.site.backups import Backup
from torsion.admin.controller.site.playbook_run import PlaybookRun
from torsion.model.errors import Failure


def head_archive(run: PlaybookRun, host: str) -> Path:
    return Path(run.directory, f"backup-for-{host}.tar.gz")


class RestoreAction(ClusterAction):
    def checked_backup(
        self, run: PlaybookRun, host: str, variables: Variables
    ) -> tuple[Backup, Result]:
        """Returns the backup and what the head has now. Raises Failure if the two do not fit."""
        options = self.options()
        source = Path(options["src"]).expanduser().absolute()
        backup = Backup.read(source, head_archive(run, host))
        manifest = backup.manifest
        if manifest.server_name != run.site.server_name:
            raise Failure(
                f"{source} is of the server {manifest.server_name}, not {run.site.server_name};"
                f" to restore it here, set `pbs_server_name: {manifest.server_name}`"
            )
        head = self.module("restore", variables, id=manifest.sha256)
        if head["has_store"] and not (head["restored"] or options["force"]):
            raise Failure(
                f"{host} has jobs and settings of its own, which may be newer than the backup;"
                " to set them aside and restore anyway, add `-e torsion_force=true`"
            )
        return backup, head
