from __future__ import annotations

DOCUMENTATION = """
module: site_service
short_description: Write a service's files and run its commands, or undo them all
description:
  - It keeps a record on the host. Whatever an earlier run did for the service, and is not listed
    any more, is undone. M(torsion.cluster.uninstall) undoes everything.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  name:
    description: The name of the service.
    type: str
    required: true
  state:
    description: Whether to set the service up, or to undo it.
    choices: [present, absent]
    default: present
  files:
    description: All files of the service, as in M(torsion.cluster.managed_files).
    type: list
    elements: dict
  restarts:
    description: The units that a changed file marks for a restart.
    type: list
    elements: str
  reloads:
    description: The units that a changed file marks for a reload.
    type: list
    elements: str
  steps:
    description: All changes of the service that are no files, as shell commands.
    type: list
    elements: dict
    suboptions:
      unless: {description: It succeeds if the host has the change already., type: str}
      run: {description: It makes the change. Leave it out if another task does., type: str}
      undo: {description: It takes the change back., type: str, required: true}
  packages:
    description: Packages that this run installs for the service, and that are to go with it.
    type: list
    elements: str
  package_format:
    description: The format of those packages.
    choices: [deb, rpm]
  purge:
    description: Whether dpkg is to delete those packages' configuration files too.
    type: bool
    default: false
"""

EXAMPLES = """
- name: Configure SSSD
  torsion.cluster.site_service:
    name: ldap
    restarts: [sssd]
    files:
      - {dest: /etc/sssd/sssd.conf, template: sssd.conf.j2, sensitive: true, mode: "0600"}
    steps:
      - undo: systemctl disable --now sssd
"""

RETURN = """
# It returns only the values that every module has.
"""

import os

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.managed_paths import FILE_OPTIONS
from ansible_collections.torsion.cluster.plugins.module_utils.site_service import (
    SiteService,
    Step,
    reporting_failures,
)

_STEP_OPTIONS = {"unless": {}, "run": {"default": ""}, "undo": {"required": True}}


def set_up(module: AnsibleModule, service: SiteService) -> None:
    params = module.params
    steps = [
        Step(each["run"], each["undo"], bool(each["unless"]) and service.succeeds(each["unless"]))
        for each in params["steps"]
    ]
    service.undo_unlisted(steps)
    service.note_packages(params["packages"], params["package_format"], params["purge"])
    service.keep_files(params["files"], params["restarts"], params["reloads"])
    service.apply(steps)


def main() -> None:
    names = {"type": "list", "elements": "str", "default": []}
    mappings = {"type": "list", "elements": "dict", "default": []}
    module = AnsibleModule(
        {
            "name": {"required": True},
            "state": {"choices": ["present", "absent"], "default": "present"},
            "files": {**mappings, "options": FILE_OPTIONS},
            "restarts": names,
            "reloads": names,
            "steps": {**mappings, "options": _STEP_OPTIONS},
            "packages": names,
            "package_format": {"choices": ["deb", "rpm"]},
            "purge": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    os.umask(0o022)
    with reporting_failures(module):
        service = SiteService(module, module.params["name"])
        if module.params["state"] == "present":
            set_up(module, service)
        else:
            service.remove()
    module.exit_json(changed=bool(service.diffs), diff=service.diffs if module._diff else [])


if __name__ == "__main__":
    main()
