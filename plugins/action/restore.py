"""Checks a backup on the controller, and sends the head its part."""

from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError

from ansible_collections.torsion.cluster.plugins.plugin_utils.head import HeadAction
from ansible_collections.torsion.cluster.plugins.plugin_utils.planned import Result
from torsion.admin.chores.accounts import adoption
from torsion.admin.controller.inventory.ansible_internals import vault_decrypt
from torsion.admin.controller.site.backups import Backup
from torsion.admin.controller.site.keys import replace_secret
from torsion.admin.controller.site.ledger import PATH, Ledger
from torsion.admin.controller.site.plan import PlaybookRun
from torsion.model.errors import Failure


class ActionModule(HeadAction):
    def act(self, plan: PlaybookRun, host: str, variables: dict[str, Any]) -> Result:
        options, host = self._task.args, self._task.delegate_to or host
        head_part = Path(plan.folder, f"backup-for-{host}.tar.gz")
        source = Path(options["src"]).expanduser().absolute()
        backup = Backup.read(source, head_part)
        manifest = backup.manifest
        if manifest.server_name != plan.site.server_name:
            raise Failure(
                f"{source} is of the server {manifest.server_name}, not {plan.site.server_name};"
                f" to restore it here, set `pbs_server_name: {manifest.server_name}`"
            )
        head = self.module("restore", variables, id=manifest.sha256)
        if head["has_store"] and not (head["restored"] or options.get("force")):
            raise Failure(
                f"{host} has jobs and settings of its own, which may be newer than the backup;"
                " to set them aside and restore anyway, add `-e torsion_force=true`"
            )
        if options["step"] == "check":
            return {}
        if options["step"] == "open":
            # A backup has no secret if the controller had lost it by then.
            needed = not plan.secret and backup.secret.strip()
            return self._take_secret(plan, backup) if needed else {}
        if head["restored"] and not options.get("force"):
            self.say("this backup has been restored here already")
            return {"changed": False}
        self.say(f"restoring the jobs, history and accounting of {manifest.taken}")
        ledger = self._restore_ledger(plan, backup, variables)
        if self._task.check_mode:
            return {"changed": True, "ledger": ledger}
        arguments: dict[str, object] = {"id": manifest.sha256, "replace": True}
        # Of three heads one gets the data, and the others follow it.
        if host == variables["torsion_cluster"]["server"]:
            remote = self._connection._shell.join_path(self._make_tmp_path(), "head.tar.gz")
            self._transfer_file(str(head_part), remote)
            commands = list(map(list, adoption(manifest.head or host, [host])))
            account = options["redis_account"]
            arguments |= {"archive": remote, "commands": commands, "redis_account": account}
        done = self.module("restore", variables, **arguments)
        for aside in done["set_aside"]:
            self.say(f"set aside on {host}: {aside}")
        return done

    def _take_secret(self, plan: PlaybookRun, backup: Backup) -> Result:
        content = backup.secret
        try:
            vaulted = content.startswith(b"$ANSIBLE_VAULT")
            secret = (vault_decrypt(self._loader, content) if vaulted else content).decode().strip()
        except AnsibleError:
            raise Failure("the backup's secret is encrypted; add --ask-vault-pass") from None
        self.say(f"{plan.secret_file} gets the backup's secret")
        if not self._task.check_mode:
            replace_secret(Path(plan.secret_file), content)
            return {"changed": True}
        # A dry run has no file from which the next plays could read it.
        return {"changed": True, "secret": secret, "_ansible_no_log": True}

    def _restore_ledger(self, plan: PlaybookRun, backup: Backup, variables: dict[str, Any]) -> str:
        """One that the head has is newer. Hosts that have left since the backup stay out."""
        if text := self.module("ledger", variables, path=PATH)["text"]:
            return str(text)
        authority = plan.keys(self._task.check_mode).authority()
        ledger = Ledger.parse(backup.ledger).trusting_only(authority)
        text = ledger.without(ledger.leaving(plan.site)).text()
        self.module("ledger", variables, path=PATH, old="", new=text)
        return text
