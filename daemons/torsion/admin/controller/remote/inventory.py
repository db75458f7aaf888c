"""Works out how to reach each host of an inventory, by Ansible's own rules for every setting."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.loader import become_loader, connection_loader

from torsion.admin.controller.inventory.loading import load
from torsion.admin.controller.inventory.variables import CLIENTS
from torsion.admin.controller.remote.targets import Become, SshTarget
from torsion.admin.controller.site.description import Site
from torsion.model.errors import Failure


@dataclass(frozen=True)
class Fleet:
    site: Site
    targets: tuple[SshTarget, ...]
    groups: dict[str, list[str]]

    @property
    def clients(self) -> tuple[str, ...]:
        return tuple(self.groups.get(CLIENTS, ()))


def load_fleet(sources: Sequence[str], become_password: str = "") -> Fleet:
    """Without sources, the inventory is the one that ansible.cfg names. Raises Failure."""
    inventory = load(sources)
    hosts = (host.name for host in inventory.site.hosts)
    targets = tuple(target_of(name, inventory.hostvars[name], become_password) for name in hosts)
    return Fleet(inventory.site, targets, inventory.groups)


def target_of(name: str, variables: Mapping[str, Any], become_password: str) -> SshTarget:
    try:
        return _target(name, variables, become_password)
    except (AnsibleError, ValueError, TypeError) as error:
        raise Failure(f"cannot use the inventory: {' '.join(str(error).split())}", 2) from None


def _target(name: str, variables: Mapping[str, Any], become_password: str) -> SshTarget:
    option = _options(connection_loader, "connection", "ssh", variables)
    # In the order in which Ansible passes them, since ssh keeps the first value of a setting.
    arguments = shlex.split(option["ssh_args"] or "")
    if not option["host_key_checking"]:
        arguments += ["-o", "StrictHostKeyChecking=no"]
    if option["port"]:
        arguments += ["-o", f"Port={option['port']}"]
    if key := option["private_key_file"]:
        arguments += ["-o", f'IdentityFile="{os.path.expanduser(key)}"']
    if option["remote_user"]:
        arguments += ["-o", f'User="{option["remote_user"]}"']
    arguments += ["-o", f"ConnectTimeout={option['timeout']}"]
    for more in ("ssh_common_args", "ssh_extra_args"):
        arguments += shlex.split(option[more] or "")
    connection = variables.get("ansible_connection") or constants.DEFAULT_TRANSPORT
    return SshTarget(
        name=name,
        address=str(option["host"] or name),
        connection=str(connection).rpartition(".")[2],
        program=str(option["ssh_executable"]),
        arguments=tuple(arguments),
        password=str(option["password"] or ""),
        become=_become(variables, become_password),
    )


def _become(variables: Mapping[str, Any], password: str) -> Become | None:
    if not boolean(variables.get("ansible_become", True)):  # the playbooks' own default
        return None
    method = variables.get("ansible_become_method") or constants.DEFAULT_BECOME_METHOD
    method = str(method).rpartition(".")[2]
    option = _options(become_loader, "become", "sudo", variables)
    program = option["become_exe"] if method == "sudo" else method
    user, password = str(option["become_user"]), str(option["become_pass"] or password)
    always = "ansible_become" in variables or bool(constants.DEFAULT_BECOME)
    return Become(method, str(program), user, password, always)


def _options(loader: Any, kind: str, plugin: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a plugin's options from the host's variables, the environment and ansible.cfg."""
    loader.get(plugin, class_only=True)  # which defines them
    names = constants.config.get_plugin_vars(kind, plugin)
    values = {name: variables[name] for name in names if name in variables}
    return dict(constants.config.get_plugin_options(kind, plugin, variables=values))
