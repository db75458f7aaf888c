"""Tells the module of the same name what the plan and the distribution ask of a host."""

from typing import Any

from ansible_collections.torsion.cluster.plugins.plugin_utils.planned import PlannedAction, Result
from torsion.admin.controller.inventory.variables import CLIENTS
from torsion.admin.controller.site.distributions import distribution_of, packages_of
from torsion.admin.controller.site.plan import PlaybookRun
from torsion.model.errors import Failure


class ActionModule(PlannedAction):
    def act(self, plan: PlaybookRun, host: str, variables: dict[str, Any]) -> Result:
        site = plan.site
        try:
            data = distribution_of(variables["ansible_facts"])
        except Failure as unknown:
            return {"changed": False, "problems": [str(unknown)]}
        result = self.on_host(
            variables,
            **self._task.args,
            distribution=data,
            packages=packages_of(data, site, site.host(host), CLIENTS in variables["group_names"]),
            head=[site.server.address, *site.server.names],
            shared_home=site.shared_home,
            local_accounts=site.local_accounts,
        )
        return {**result, "distribution": data, "several_hosts": len(site.hosts) > 1}
