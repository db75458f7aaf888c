"""Opening an inventory outside a playbook, by Ansible's own rules."""

import os
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager

from torsion.admin.controller.inventory import ansible_internals
from torsion.admin.controller.inventory.source import inventory_directory, read_inventory
from torsion.admin.controller.inventory.values import BadInventory
from torsion.admin.controller.site.description import Site
from torsion.model.errors import Failure


@dataclass(frozen=True)
class Loaded:
    site: Site
    directory: Path
    groups: dict[str, list[str]]
    hostvars: Any  # Ansible's
    manager: Any
    host_files: tuple[Path, ...]  # those that may list hosts, as opposed to group_vars
    files: dict[Path, bytes]  # all that were read, as they were on the disk


def sources_of(given: Sequence[str] | None) -> list[str]:
    """Without any, the inventory is the one that ansible.cfg names."""
    sources = given or constants.DEFAULT_HOST_LIST
    for source in sources:
        if not Path(source).exists():
            advice = "go to the directory that `torsion init` made, or name one with -i"
            raise Failure(f"there is no inventory {source}; {advice}", 2)
    return [os.path.abspath(source) for source in sources]


def load(
    given: Sequence[str] | None,
    look_up: Container[str] | None = None,
    drafts: Mapping[Path, bytes] | None = None,
) -> Loaded:
    """Only the hosts in `look_up`, or all for None, are resolved. Raises Failure."""
    sources, loader = sources_of(given), ansible_internals.RecordingLoader(drafts or {})
    try:
        ansible_internals.load_plugins()
        ansible_internals.load_vault_passwords(loader)
        manager = InventoryManager(loader, sources)
        host_files = tuple(loader.files)
        if not manager.hosts:
            raise Failure(f"Ansible finds no host in {', '.join(sources)}", 2)
        hostvars = ansible_internals.new_hostvars(manager, loader)
        groups = {str(name): list(map(str, h)) for name, h in manager.get_groups_dict().items()}
        site = read_inventory(hostvars, groups, loader, look_up).site
    except (AnsibleError, BadInventory, ValueError, TypeError) as error:
        said = "; ".join(error.mistakes) if isinstance(error, BadInventory) else str(error)
        if "vault secrets" in said:
            said += "; name the password's file in ANSIBLE_VAULT_PASSWORD_FILE"
        lead = "nothing was changed, since the result would be wrong" if drafts else ""
        raise Failure(
            f"{lead or 'cannot use the inventory'}: {' '.join(said.split())}", 2
        ) from None
    directory = inventory_directory(hostvars, groups)
    return Loaded(site, directory, groups, hostvars, manager, host_files, loader.files)
