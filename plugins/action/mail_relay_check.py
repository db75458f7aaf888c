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
        settings = run.site.services.mail_relay
        assert settings
        relay = msgspec.to_builtins(settings)
        relay |= {"implicit_tls": settings.implicit_tls, "own_name": run.site.host(host).names[0]}
        return self.on_host(variables, password=relay.pop("password"), relay=relay)
