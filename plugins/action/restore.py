"""Sends a head its part of a backup, and has it unpacked there."""

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import Result, Variables
from ansible_collections.torsion.cluster.plugins.plugin_utils.restoring import (
    RestoreAction,
    head_archive,
)
from torsion.admin.chores.accounts import adoption
from torsion.admin.controller.site.backups import Backup
from torsion.admin.controller.site.ledger import PATH, Ledger
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(RestoreAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        options = self.options()
        backup, head = self.checked_backup(run, host, variables)
        manifest = backup.manifest
        if head["restored"] and not options["force"]:
            self.say("this backup has been restored here already")
            return {"changed": False}
        self.say(f"restoring the jobs, history and accounting of {manifest.taken}")
        ledger = self._restore_ledger(run, backup, variables)
        if self._task.check_mode:
            return {"changed": True, "install_state": ledger}
        arguments: dict[str, object] = {"id": manifest.sha256, "replace": True}
        # Of three heads one gets the data, and the others follow it.
        if host == run.heads.active:
            remote = self._connection._shell.join_path(self._make_tmp_path(), "head.tar.gz")
            self._transfer_file(str(head_archive(run, host)), remote)
            commands = list(map(list, adoption(manifest.head or host, [host])))
            account = options["redis_account"]
            arguments |= {"archive": remote, "commands": commands, "redis_account": account}
        done = self.module("restore", variables, **arguments)
        for aside in done["set_aside"]:
            self.say(f"set aside on {host}: {aside}")
        return done

    def _restore_ledger(self, run: PlaybookRun, backup: Backup, variables: Variables) -> str:
        """Keeps a ledger that the head has, since it is newer. Hosts that have left stay out."""
        if text := self.module("head_file", variables, path=PATH)["text"]:
            return str(text)
        authority = run.keys(self._task.check_mode).authority()
        ledger = Ledger.parse(backup.ledger).trusting_only(authority)
        text = ledger.without(ledger.leaving(run.site)).text()
        self.module("head_file", variables, path=PATH, old="", new=text)
        return text
