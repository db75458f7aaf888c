"""Builds the packages for a host's platform, and sends them only to a host that lacks them."""

from functools import partial

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from torsion.admin.controller.inventory.variables import CLIENTS
from torsion.admin.controller.packages.contents import build, file_name, release_name
from torsion.admin.controller.packages.parts import PACKAGES, packages_for, parts_for
from torsion.admin.controller.site.playbook_run import PlaybookRun


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        arguments = dict(self._task.args)
        if not (platform := arguments.pop("platform", None)):
            return self.on_host(variables, **arguments)
        python, machine = "{}.{}".format(*platform["python"]), str(platform["machine"])
        parts = parts_for(run.site, run.site.host(host), CLIENTS in variables["group_names"])
        name = run.once("release name", lambda: release_name().encode()).read_text()
        arguments.update(name=f"{name}-py{python}", parts=parts)
        arguments.setdefault("slurm_commands", run.site.slurm_commands)
        result = self.on_host(variables, **arguments)
        if result.pop("needs_packages", False) and not self._task.check_mode:
            directory = self._connection._shell.tmpdir or self._make_tmp_path()
            sent = []
            for package in packages_for(parts):
                carried = [part for part in PACKAGES[package] if part in parts]
                make = partial(build, package, machine, [python], carried)
                built = run.once("-".join(["package", python, machine, *carried]), make)
                sent.append(
                    self._connection._shell.join_path(directory, file_name(package, machine))
                )
                self._transfer_file(str(built), sent[-1])
            result = self.on_host(variables, **arguments, packages=sent)
        return result
