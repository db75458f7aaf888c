"""Tells the module of the same name what the inventory and the distribution ask of a host."""

import msgspec

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.inventory.variables import CLIENTS
from torsion.admin.controller.site.distributions import distribution_of, packages_of
from torsion.admin.controller.site.firewall import is_file_server
from torsion.admin.controller.site.playbook_run import PlaybookRun
from torsion.admin.controller.site.selinux import selinux_steps
from torsion.admin.controller.site.service_plan import (
    described,
    mount_plan,
    mounts_of,
    service_packages,
    services_of,
)
from torsion.model.errors import Failure


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        site = run.site
        member = site.host(host)
        settings, mounts = msgspec.to_builtins(member), mounts_of(site, member)
        try:
            data = distribution_of(variables["ansible_facts"])
        except Failure as unknown:
            return {"changed": False, "problems": [str(unknown)]}
        result = self.on_host(
            variables,
            **self._task.args,
            host=settings,
            users=msgspec.to_builtins(site.users),
            groups=site.groups,
            distribution=data,
            packages=packages_of(data, site, member, CLIENTS in variables["group_names"]),
            head=[site.server.address, *site.server.names],
            shared_home=site.shared_home,
            local_accounts=site.local_accounts,
            services=services_of(site, member),
            service_packages=service_packages(data, site, member),
            mounts=list(map(described, mounts)),
            file_server=is_file_server(site, member),
        )
        if result.get("failed"):
            return result
        findings = result["findings"] | {"several_hosts": len(site.hosts) > 1}
        findings["services"] |= mount_plan(mounts)
        if "selinux" in findings["services"]["wanted"]:
            findings["services"]["selinux_steps"] = list(selinux_steps(data, site, member))
        return {**result, "findings": findings, "distribution": data, "host": settings}
