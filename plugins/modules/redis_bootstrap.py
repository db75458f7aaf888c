from __future__ import annotations

DOCUMENTATION = """
module: redis_bootstrap
short_description: Let three heads begin from the store of one, or from none
description: Only while no other has any data. Otherwise roles are Sentinel's to give.
author: The Torsion project
options:
  founder: {description: Whether it is this one. The others go first., type: bool, required: true}
"""

EXAMPLES = """
- name: Begin the store
  torsion.cluster.redis_bootstrap:
    founder: true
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
