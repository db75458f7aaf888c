"""The arguments with which a host sets its firewall's rules."""

import msgspec

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import Result, Variables
from torsion.admin.controller.site.firewall import rules_for
from torsion.admin.controller.site.playbook_run import PlaybookRun


def firewall_of(run: PlaybookRun, host: str, variables: Variables) -> Result:
    port = variables["hostvars"][host].get("ansible_port")
    return {
        "rules": msgspec.to_builtins(rules_for(run.site, run.site.host(host))),
        "login_ports": [str(int(port))] if port else [],
    }
