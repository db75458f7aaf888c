"""Inspects one of three heads, and treats one that does not answer as a finding."""

from ansible.errors import AnsibleConnectionFailure

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        try:
            head = self.module("head_info", variables)["head"]
        except AnsibleConnectionFailure as error:
            self.say(f"{host} does not answer: {str(error).strip().splitlines()[-1]}")
            return {"changed": False}
        return {"changed": False, "head": {**head, "name": host}}
