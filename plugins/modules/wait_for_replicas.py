from __future__ import annotations

DOCUMENTATION = """
module: wait_for_replicas
short_description: Wait until this head's Redis has the store, and its Sentinel could fail over
description:
  - It changes nothing, and gives up after two minutes unless a copy of the store is under way.
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  others:
    description: How many other heads take part.
    type: int
    required: true
"""

EXAMPLES = """
- name: Wait until any one head may fail
  torsion.cluster.wait_for_replicas:
    others: 2
"""

RETURN = """
# It returns only the values that every module has.
"""

import time

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.store import (
    replication,
    sentinel_view,
)

_PATIENCE_SECONDS = 120


def why_not_ready(redis: dict[str, str], sentinel: dict[str, str], others: int) -> str:
    if not redis or not sentinel:
        return f"{'Sentinel' if redis else 'Redis'} does not answer"
    if sentinel["flags"] != "master":
        return f"Sentinel does not reach the primary at {sentinel['ip']}"
    if redis["role"] == "master" and redis.get("min_slaves_good_slaves", "0") == "0":
        return "no replica follows this Redis"
    if redis["role"] != "master" and redis["master_link_status"] != "up":
        return f"Redis does not reach the primary at {redis['master_host']}"
    if min(int(sentinel["num-other-sentinels"]), int(sentinel["num-slaves"])) < others:
        return "Sentinel has not heard of every other head"
    return ""


def main() -> None:
    module = AnsibleModule({"others": {"type": "int", "required": True}}, supports_check_mode=True)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not module.check_mode:
        redis = replication(module)
        if not (problem := why_not_ready(redis, sentinel_view(module), module.params["others"])):
            break
        if time.monotonic() > deadline and redis.get("master_sync_in_progress") != "1":
            module.fail_json(
                f"after {_PATIENCE_SECONDS} s, {problem}. Open pbs_redis_port and the next port"
                " between the heads, and see `torsion heads status` on a head"
            )
        time.sleep(0.5)
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
