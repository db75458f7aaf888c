from __future__ import annotations

DOCUMENTATION = """
module: redis_bootstrap
short_description: Let three heads begin from the store of one, or from an empty store
description:
  - Use it only while no other head has any data. After that, Sentinel chooses the primary.
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  founder:
    description: >-
      Whether this head becomes the first primary. Run the module on the other heads first.
    type: bool
    required: true
"""

EXAMPLES = """
- name: Begin the store
  torsion.cluster.redis_bootstrap:
    founder: true
"""

RETURN = """
# It returns only the values that every module has.
"""

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.store import (
    FOUNDER,
    forget_role,
    has_store,
)


def main() -> None:
    module = AnsibleModule(
        {"founder": {"type": "bool", "required": True}}, supports_check_mode=True
    )
    if not module.check_mode:
        if has_store() and not module.params["founder"]:
            module.fail_json("this head has got the store since the run began; run this again")
        forget_role(module)
        if module.params["founder"]:
            FOUNDER.touch()
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
