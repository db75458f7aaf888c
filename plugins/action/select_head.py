"""Chooses which of three heads the playbook acts through."""

import json

import msgspec

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.site.heads import Head, Purpose, choose
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        options = self.options()
        # JSON drops the tags that Ansible puts on values, which msgspec would refuse.
        found = {
            "".join(head["name"]): msgspec.json.decode(json.dumps(head), type=Head)
            for head in options["heads"]
        }
        within_limit = variables["ansible_play_hosts_all"]
        choice = choose(run.site, found, within_limit, Purpose(options["purpose"]))
        run.amend(heads=choice)
        return {"changed": False, "heads": choice.as_fact()}
