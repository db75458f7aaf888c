"""The one place that uses Ansible's private API, for what it offers in no public form.

Any release of ansible-core may change these. Run the tests of tests/admin/controller/inventory and
tests/ansible with a new release before pyproject.toml allows it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ansible import constants
from ansible._internal._datatag import _tags
from ansible.cli import CLI
from ansible.executor.task_executor import TaskExecutor
from ansible.inventory.helpers import sort_groups
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultSecretsContext, is_encrypted
from ansible.playbook.play_context import PlayContext
from ansible.playbook.task import Task
from ansible.plugins.inventory import BaseInventoryPlugin
from ansible.plugins.loader import init_plugin_loader
from ansible.utils.collection_loader import AnsibleCollectionConfig
from ansible.utils.vars import load_extra_vars
from ansible.vars.hostvars import HostVars, HostVarsVars
from ansible.vars.manager import VariableManager


class Origin(NamedTuple):
    """Where a value was written. A part that Ansible does not know is empty or 0."""

    path: str
    line: int
    column: int
    description: str  # stands in for the path, as for a value from the command line


def origin_of(value: object) -> Origin | None:
    """Ansible records no origin for true, false and null, but it does for their names."""
    if tag := _tags.Origin.get_tag(value):
        return Origin(tag.path or "", tag.line_num or 0, tag.col_num or 0, tag.description or "")
    return None


def new_hostvars(inventory_manager: Any, loader: Any) -> Any:
    """Returns what a playbook knows as `hostvars`."""
    variable_manager = VariableManager(loader, inventory_manager)
    # Otherwise it reads group_vars in the current directory, which our playbooks never get.
    variable_manager.safe_basedir = False
    return HostVars(inventory_manager, variable_manager, loader)


def raw_variables(hostvars: Any, host: str) -> Mapping[str, Any]:
    """Returns a host's variables with their origins, before any template in them is rendered."""
    variables: Mapping[str, Any] = hostvars.raw_get(host)
    return variables


def rendered_variables(raw: Mapping[str, Any], loader: Any, host: str) -> Mapping[str, Any]:
    """Returns the same as `hostvars[host]`, without gathering the variables a second time."""
    variables: Mapping[str, Any] = HostVarsVars(raw, loader, host)
    return variables


def extra_variables(loader: Any) -> Mapping[str, Any]:
    """Returns the variables that were given with -e."""
    variables: Mapping[str, Any] = load_extra_vars(loader)
    return variables


def limit_terms(hostvars: Any) -> list[str]:
    """Returns the terms of --limit, including the lines of a `--limit @FILE`."""
    return list(filter(None, hostvars._inventory._subset))


def matches_any_host(hostvars: Any, pattern: str) -> bool:
    hosts = hostvars._inventory.get_hosts(pattern, ignore_limits=True, ignore_restrictions=True)
    return bool(hosts)


def run_delegated(
    action: Any, variables: Mapping[str, Any], module: str, arguments: Any, host: str
) -> dict[str, Any]:
    """Runs a module as a task with `delegate_to` would, in the place of the action's own task."""
    own, loader = action._task, action._loader
    manager, play = own.get_variable_manager(), own.get_play()
    source = {module: dict(arguments), "delegate_to": host}
    task = Task.load(source, own._parent, own._role, variable_manager=manager, loader=loader)
    # The action's context has its own host's variables, so only prompted passwords carry over.
    passwords = {
        key: getattr(action._play_context, field)
        for key, field in (("conn_pass", "password"), ("become_pass", "become_pass"))
        if variables.keys().isdisjoint(constants.MAGIC_VARIABLE_MAPPING[field])
    }
    origin = manager._inventory.get_host(variables["inventory_hostname"])
    task_variables = manager.get_vars(play=play, host=origin, task=task)
    context, plugins = PlayContext(play, passwords), action._shared_loader_obj
    executor = TaskExecutor(origin, task, task_variables, context, loader, plugins, None, manager)
    return dict(executor.run())


def expand_host_pattern(pattern: str) -> list[str]:
    """Returns the hosts that an inventory's entry such as `node[1:4]` stands for."""
    return list(BaseInventoryPlugin()._expand_hostpattern(pattern)[0])


def group_precedence(manager: Any, host: str) -> dict[str, int]:
    """The rank of each of the host's groups. A higher group's variables win."""
    groups = sort_groups(manager.get_host(host).get_groups())
    return {group.name: rank for rank, group in enumerate(groups)}


def is_vault_file(data: bytes) -> bool:
    return bool(is_encrypted(data))


def load_plugins() -> None:
    """Does what Ansible's own programs do at their start, unless this is one of them."""
    if not AnsibleCollectionConfig.collection_finder:
        init_plugin_loader()


def forget_default_collection() -> None:
    """Stops Ansible from looking up short names in the collection of the last imported playbook."""
    AnsibleCollectionConfig.default_collection = None


def load_vault_passwords(loader: Any) -> None:
    """Gives the loader the passwords that ansible.cfg or the environment names, with no prompt."""
    if not VaultSecretsContext.current(optional=True):
        identities = list(constants.DEFAULT_VAULT_IDENTITY_LIST)
        CLI.setup_vault_secrets(loader, identities, auto_prompt=False)
    loader.set_vault_secrets(VaultSecretsContext.current().secrets)


def vault_encrypt(loader: Any, text: str) -> bytes | None:
    """Returns None if the run has no vault password."""
    return bytes(loader._vault.encrypt(text)) if loader._vault.secrets else None


def vault_decrypt(loader: Any, content: bytes) -> bytes:
    """Raises AnsibleError if no password of the run fits."""
    return bytes(loader._vault.decrypt(content))


class RecordingLoader(DataLoader):  # type: ignore[misc]
    """A loader that remembers the files it reads, and reads a draft in the place of its file."""

    def __init__(self, drafts: Mapping[Path, bytes]) -> None:
        super().__init__()
        self._drafts = drafts
        self.files: dict[Path, bytes] = {}

    def _get_file_contents(self, file_name: str) -> tuple[bytes, bool]:
        name = self.path_dwim(file_name)
        if (draft := self._drafts.get(Path(name).resolve())) is not None:
            return _tags.Origin(path=name).tag(draft), True
        contents: tuple[bytes, bool] = super()._get_file_contents(file_name)
        self.files.setdefault(Path(name), Path(name).read_bytes())
        return contents
