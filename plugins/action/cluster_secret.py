"""Brings in a new secret beside the old one, or drops the old one."""

import re
import secrets
from pathlib import Path

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    Variables,
)
from ansible_collections.torsion.cluster.plugins.plugin_utils.install_state import (
    InstallStateAction,
    Progress,
)
from torsion.admin.controller.inventory.ansible_internals import raw_variables, vault_encrypt
from torsion.admin.controller.site.keys import Keys, replace_secret
from torsion.admin.layout import Layout
from torsion.model.errors import Failure


class ActionModule(InstallStateAction):
    def update(self, progress: Progress, variables: Variables) -> None:
        if self.options()["state"] == "rotating":
            self._trust_new_secret(progress, variables)
        else:
            progress.ledger = progress.ledger.trusting_only(self.authority())
            progress.rotating, progress.old_digests = False, {}

    def _trust_new_secret(self, progress: Progress, variables: Variables) -> None:
        run, ledger = self.playbook_run, progress.ledger
        ours = Keys(run.secret).authority() if run.secret else None
        if len(ledger.authorities) > 1 and ours == ledger.authorities[-1]:
            self.say("going on with the new secret of a run that did not finish")
        elif "pbs_secret" not in raw_variables(variables["hostvars"], run.site.server.name):
            self.playbook_run = run.amend(secret=self._new_secret(Path(run.secret_file)))
        elif ours in (*ledger.authorities, *ledger.former_authorities):
            raise Failure(
                "the secret comes from pbs_secret; put a new one there, and run this again"
            )
        acl = f"{Layout().redis_settings}/users.acl"
        for line in self.module("head_file", variables, path=acl)["text"].splitlines():
            if digests := re.findall(r" #([0-9a-f]{64})", line):
                progress.old_digests["".join(line.split()[1])] = digests
        progress.ledger, progress.rotating = ledger.trusting_also(self.authority()), True

    def _new_secret(self, path: Path) -> str:
        secret = secrets.token_hex(32)
        vaulted = path.exists() and path.read_bytes().startswith(b"$ANSIBLE_VAULT")
        if not self._task.check_mode:
            encrypted = vault_encrypt(self._loader, secret) if vaulted else None
            replace_secret(path, encrypted or f"{secret}\n".encode())
        self.changes.append(f"{path} gets a new secret")
        return secret
