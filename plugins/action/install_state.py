"""Records what the hosts were given, and shuts out the users who have left."""

from pathlib import Path

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    Variables,
)
from ansible_collections.torsion.cluster.plugins.plugin_utils.install_state import (
    InstallStateAction,
    Progress,
)
from torsion.admin.controller.inventory.variables import INSTALLING_ROLES
from torsion.admin.controller.site.installed import digests as setting_digests


class ActionModule(InstallStateAction):
    def update(self, progress: Progress, variables: Variables) -> None:
        options, ledger = self.options(), progress.ledger
        installed, accounts, peers, uninstalled = (
            [name for name in options[kind] or () if name in ledger.hosts]
            for kind in ("installed", "accounts", "peers", "uninstalled")
        )
        digests = ledger.digests(progress.site)
        ledger = (
            ledger.with_digests([*installed, *accounts], **digests)
            .with_digests(peers, peers=digests["peers"])
            .with_digests(uninstalled, accounts="", peers="")
        )
        # A run that skipped a role has not applied every variable.
        if installed and set(options["skipped_roles"]).isdisjoint(INSTALLING_ROLES):
            settings = setting_digests(progress.site, Path(self.playbook_run.overrides))
            ledger = ledger.with_settings({name: settings[name] for name in installed})
        progress.ledger = ledger
        if options["uninstalled"] is None:
            self.changes += self.ask_server(
                variables,
                required=False,
                do="settle",
                barred_users=ledger.barred_users,
                barred_hosts=ledger.barred_hosts(),
                installed=installed,
            )["changes"]
