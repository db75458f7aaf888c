"""Checks the inventory and the options, and saves the result for the other actions."""

import shutil
from pathlib import Path
from typing import Any

import msgspec
from ansible.plugins.action import ActionBase

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    Result,
    run_directory,
)
from ansible_collections.torsion.cluster.plugins.plugin_utils.options import options_of
from torsion.admin.controller.inventory.hosts import MOM_SCRIPTS
from torsion.admin.controller.inventory.source import inventory_directory, read_inventory
from torsion.admin.controller.inventory.values import BadInventory
from torsion.admin.controller.site.firewall import is_file_server
from torsion.admin.controller.site.heads import Choice
from torsion.admin.controller.site.keys import SHORTEST_SECRET, Keys
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(ActionBase):  # type: ignore[misc]
    _supports_check_mode = True
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        assert task_vars
        hostvars, groups = task_vars["hostvars"], task_vars["groups"]
        directory = inventory_directory(hostvars, groups)
        try:
            inventory = read_inventory(hostvars, groups, self._loader)
            # It is hidden, since Ansible reads every other file in this directory as hosts.
            secret_file = directory / ".secrets" / inventory.site.server_name
            secret = inventory.secret or self._stored_secret(secret_file)
        except BadInventory as error:
            message = "Nothing was changed, because of these mistakes in the inventory."
            return {"failed": True, "msg": message, "mistakes": error.mistakes}
        site, playbook = inventory.site, str(self._task.args["playbook"])
        try:
            options = options_of(self, playbook, site, task_vars)
        except BadInventory as error:
            message = "Nothing was changed, because of these mistakes in the options."
            return {"failed": True, "msg": message, "mistakes": error.mistakes}
        if inventory.replace_secret and playbook not in ("check", "site", "restore"):
            advice = "leave it out, or run site.yml with it"
            return {"failed": True, "msg": f"{playbook} cannot apply pbs_replace_secret; {advice}"}
        shutil.rmtree(run_directory(), ignore_errors=True)
        overrides = str(directory.parent / "templates")
        heads = Choice([site.server.name])
        PlaybookRun(str(run_directory()), secret, str(secret_file), overrides, heads).save(site)
        cluster = {
            "options": msgspec.to_builtins(options),
            "replicated": site.replicated,
            "mom_scripts": MOM_SCRIPTS,
            "users": msgspec.to_builtins(site.users),
            "groups": site.groups,
            "shared_dirs": site.shared_dirs,
            "shared_home": site.shared_home,
            "ldap": bool(site.services.ldap),
            "firewall": site.services.firewall,
            "file_servers": [each.name for each in site.hosts if is_file_server(site, each)],
            "chrony": site.chrony,
            "time_servers": site.time_servers,
            "local_accounts": site.local_accounts,
            "log_keep_days": site.log_keep_days,
            "web": msgspec.to_builtins(site.web),
            "origin": {
                "authority": Keys(secret).tls_authority() if secret else "",
                "file": str(secret_file),
                "replace": inventory.replace_secret,
            },
            "test_jobs": inventory.test_jobs,
            "test_user": inventory.test_user,
        }
        return {"changed": False, "cluster": cluster, "heads": heads.as_fact()}

    def _stored_secret(self, path: Path) -> str:
        if not path.exists():
            return ""
        # The loader decrypts a file that ansible-vault has encrypted.
        secret = "".join(self._loader.get_text_file_contents(str(path))).strip("\ufeff \t\r\n")
        if len(secret) < SHORTEST_SECRET:
            raise BadInventory([f"{path}: the secret is cut short; restore it from your backup"])
        return secret
