"""Gives the module of the same name the inventory's settings. No fact holds the password."""

import msgspec

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        ldap = msgspec.to_builtins(run.site.services.ldap)
        return self.on_host(variables, password=ldap.pop("password"), ldap=ldap)
