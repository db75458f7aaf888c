"""Gives the module of the same name the files and addresses that follow from the list of hosts."""

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from ansible_collections.torsion.cluster.plugins.plugin_utils.firewall import firewall_of
from torsion.admin.controller.site.firewall import networks_of
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        options, site = self.options(), run.site
        own_names = options["not_on_loopback"] or []
        # sshd reads these at each login, so a new host reloads nothing for them.
        files: list[Variables] = [
            {"dest": "/etc/hosts", "template": "hosts.j2", "block": "first"}
            | {"not_on_loopback": own_names},
            {"dest": "/etc/ssh/shosts.equiv", "template": "shosts.equiv.j2", "block": "last"},
            {"dest": "/etc/ssh/ssh_known_hosts", "template": "ssh_known_hosts.j2", "block": "last"},
        ]
        # It is named like a template, so that it is made again when the hosts change.
        networks = run.once("networks.j2", lambda: ",".join(networks_of(site.hosts)).encode())
        return self.on_host(
            variables,
            files=self.rendered(files, run, host, variables),
            name=host,
            peer=site.server.name,
            networks=networks.read_text(),
            check_trust=options["check_trust"] and len(site.hosts) > 1,
            firewall=firewall_of(run, host, variables) if site.services.firewall else None,
        )
