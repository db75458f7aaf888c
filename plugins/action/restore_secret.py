"""Gives a controller that has lost the cluster's secret the one from a backup."""

from pathlib import Path

from ansible.errors import AnsibleError

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import Result, Variables
from ansible_collections.torsion.cluster.plugins.plugin_utils.restoring import RestoreAction
from torsion.admin.controller.inventory.ansible_internals import vault_decrypt
from torsion.admin.controller.site.keys import replace_secret
from torsion.admin.controller.site.playbook_run import PlaybookRun
from torsion.model.errors import Failure


class ActionModule(RestoreAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        content = self.checked_backup(run, host, variables)[0].secret
        # A backup has no secret if the controller had lost it by then.
        if run.secret or not content.strip():
            return {"changed": False}
        try:
            vaulted = content.startswith(b"$ANSIBLE_VAULT")
            secret = (vault_decrypt(self._loader, content) if vaulted else content).decode().strip()
        except AnsibleError:
            raise Failure("the backup's secret is encrypted; add --ask-vault-pass") from None
        self.say(f"{run.secret_file} gets the backup's secret")
        if not self._task.check_mode:
            replace_secret(Path(run.secret_file), content)
            return {"changed": True}
        # A dry run writes no file from which the next plays could read it.
        return {"changed": True, "secret": secret, "_ansible_no_log": True}
