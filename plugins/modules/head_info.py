from __future__ import annotations

DOCUMENTATION = """
module: head_info
short_description: Inspect one of three heads
description:
  - A head that does not answer is no failure, and returns no RV(head).
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
"""

EXAMPLES = """
- name: Inspect each head
  torsion.cluster.head_info:
  loop: "{{ groups.pbs_servers }}"
  delegate_to: "{{ item }}"
"""

RETURN = """
head:
  description: >-
    Its name, what is installed and stored there, and whether its Redis is the primary.
  type: dict
  returned: if the head answers
"""

import re
import time
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.journal import DIRECTORY
from ansible_collections.torsion.cluster.plugins.module_utils.store import (
    ACCOUNTING,
    ACCOUNTING_GAP,
    DATA,
    SETTINGS,
    has_store,
    replication,
)


def text_of(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


def server_name() -> str:
    """The file server_name is for libtorque, and does not name the cluster."""
    return "".join(re.findall(r'^server_name = "(.*)"$', text_of(SETTINGS / "torsion.toml"), re.M))


def system() -> str:
    facts = dict(re.findall(r'^(\w+)="?([^"\n]*)', text_of(Path("/etc/os-release")), re.M))
    return f"{facts.get('NAME', '')} {facts.get('VERSION_ID', '').partition('.')[0]}"


def redis_version(module: AnsibleModule) -> str:
    program = module.get_bin_path("redis-server")
    output = module.run_command([program, "--version"])[1] if program else ""
    return "".join(re.findall(r" v=(\d+\.\d+)", output))


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    installed = (SETTINGS / "secrets/redis-admin").exists()
    facts = replication(module) if installed else {}
    has_role = (DATA / "redis.conf").exists()
    head = {
        "server_name": server_name(),
        "installed": installed,
        "has_authd": not module.run_command(["systemctl", "is-active", "trqauthd"])[0],
        "has_store": has_store(),
        "has_role": has_role,
        # A lone head may write its first record before the others are there to get it.
        "has_accounting": ACCOUNTING.exists() or (has_store() and not has_role),
        "has_gap": ACCOUNTING_GAP.exists(),
        "leads": facts.get("role") == "master" and facts.get("min_slaves_good_slaves", "0") != "0",
        "ledger": text_of(DIRECTORY / "ledger.json"),
        "redis": redis_version(module),
        "system": system(),
        "utc_offset": time.localtime().tm_gmtoff,
    }
    module.exit_json(changed=False, head=head)


if __name__ == "__main__":
    main()
