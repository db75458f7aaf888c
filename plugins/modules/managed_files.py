from __future__ import annotations

DOCUMENTATION = """
module: managed_files
short_description: Manage many files, directories and links in one round trip
description:
  - It records how it found each path, so that M(torsion.cluster.uninstall) can put it back.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  files:
    description: The paths, which are handled in this order.
    type: list
    elements: dict
    required: true
    suboptions:
      dest: {description: The path on the host., type: path, required: true}
      template: {description: The name of the template to render., type: str}
      vars: {description: Further variables for the template., type: dict}
      sensitive: {description: Keep the rendered text out of diffs and logs., type: bool}
      content: {description: The text of the file., type: str}
      block:
        description: >-
          Manage only the lines between Torsion's markers, and put new markers here.
          V(always_first) also moves those that the file has.
        choices: [first, last, always_first]
      not_on_loopback: {description: Names to remove from a hosts file's 127.* lines., type: list}
      link: {description: Make a symbolic link to this target., type: str}
      directory: {description: Make a directory., type: bool}
      restarts: {description: Whether a change marks the units., type: bool, default: true}
      restarts_unit: {description: A further unit that its change marks for a restart., type: str}
      reloads_unit: {description: A further unit that its change marks for a reload., type: str}
      mode: {description: The default is 0644 or 0755. A file with a block keeps its own.}
      owner: {description: The owner., default: root}
      group: {description: The group., default: root}
  put_back:
    description: Paths to return to how they were before this module wrote them.
    type: list
    elements: str
  restarts:
    description: The units that a change marks for a restart.
    type: list
    elements: str
  reloads:
    description: The units that a change marks for a reload.
    type: list
    elements: str
"""

EXAMPLES = """
- name: Configure pbs_mom
  torsion.cluster.managed_files:
    restarts: [pbs_mom]
    files:
      - {dest: /var/spool/torque/mom_priv/config, template: mom_config.j2}
"""

RETURN = """
paths:
  description: The paths that changed.
  type: list
  elements: str
  returned: success
"""

import os

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.managed_paths import (
    FILE_OPTIONS,
    FileChanges,
)


def main() -> None:
    names = {"type": "list", "elements": "str", "default": []}
    files = {"type": "list", "elements": "dict", "options": FILE_OPTIONS, "required": True}
    module = AnsibleModule(
        {"files": files, "put_back": names, "restarts": names, "reloads": names},
        supports_check_mode=True,
    )
    os.umask(0o022)
    params, changes = module.params, FileChanges(module.check_mode)
    try:
        changes.write(params["files"], params["restarts"], params["reloads"])
        if params["put_back"]:
            changes.put_back(params["put_back"])
    except OSError as error:
        module.fail_json(f"{error.filename}: {error.strerror}", changed=bool(changes.paths))
    diff = changes.diffs if module._diff else []
    module.exit_json(changed=bool(changes.paths), paths=changes.paths, diff=diff)


if __name__ == "__main__":
    main()
