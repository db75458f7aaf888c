from __future__ import annotations

DOCUMENTATION = """
name: hook
short_description: Find a site's own playbook to run before or after an install
description:
  - Looks for C(hooks/NAME.yml) or C(hooks/NAME.yaml) beside the inventory's directory.
  - If the site has no such file, it returns a playbook that does nothing.
author: The Torsion project
options:
  _terms: {description: The name of the hook., choices: [pre, post], required: true}
"""

EXAMPLES = """
- name: Run the site's own plays
  ansible.builtin.import_playbook: "{{ lookup('torsion.cluster.hook', 'pre') }}"
"""

RETURN = """
_raw: {description: The absolute path of the playbook., type: list, elements: path}
"""

# ruff: noqa: E402
import stat
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from torsion.admin.controller.inventory.ansible_internals import forget_default_collection
from torsion.admin.controller.site.templates import COLLECTION


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[str], variables: dict[str, Any], **options: Any) -> list[str]:
        # Otherwise a role `chrony` in the site's playbook would mean torsion.cluster.chrony.
        forget_default_collection()
        return [str(_find(name, variables["ansible_inventory_sources"])) for name in terms]


def _find(name: str, inventory_sources: list[str]) -> Path:
    """The inventory's variables are not known yet when Ansible imports a playbook."""
    sources = [Path(each).absolute() for each in inventory_sources if Path(each).exists()]
    sites = dict.fromkeys((each if each.is_dir() else each.parent).parent for each in sources)
    candidates = (site / f"hooks/{name}.{suffix}" for site in sites for suffix in ("yml", "yaml"))
    found = [path for path in candidates if path.exists()]
    if len(found) > 1:
        raise AnsibleError(f"{found[0]} and {found[1]} are both the {name} hook; keep one")
    for directory in found[0].parents[:2] if found else ():
        if directory.stat().st_mode & stat.S_IWOTH:
            raise AnsibleError(
                f"{found[0]} is not run, since anyone may write to {directory};"
                " run `chmod o-w` on it"
            )
    return found[0] if found else COLLECTION / "playbooks/hooks/none.yml"
