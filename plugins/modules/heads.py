from __future__ import annotations

DOCUMENTATION = """
module: heads
short_description: Find which of three heads answer, and choose the one to act through
description: Changes nothing. C(choose) returns torsion_cluster, amended.
author: The Torsion project
options:
  step: {description: Look at each; then choose once., choices: [look, choose], required: true}
  purpose:
    description: For choose. It decides how many must answer.
    choices: [operate, renew, install, restore, uninstall]
"""

EXAMPLES = """
- name: Look at each head
  torsion.cluster.heads:
    step: look
  loop: "{{ groups.pbs_servers }}"
  delegate_to: "{{ item }}"
"""

import json
import re
import time
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.journal import FOLDER
from ansible_collections.torsion.cluster.plugins.module_utils.store import (
    ACCOUNTING,
    ACCOUNTING_GAP,
    DATA,
    SERVER_FILES,
    SETTINGS,
    has_store,
    replication,
)


def text_of(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


def system() -> str:
    facts = dict(re.findall(r'^(\w+)="?([^"\n]*)', text_of(Path("/etc/os-release")), re.M))
    return f"{facts.get('NAME', '')} {facts.get('VERSION_ID', '').partition('.')[0]}"


def redis_version(module: AnsibleModule) -> str:
    program = module.get_bin_path("redis-server")
    said = module.run_command([program, "--version"])[1] if program else ""
    return "".join(re.findall(r" v=(\d+\.\d+)", said))


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    installed = (SETTINGS / "secrets/redis-admin").exists()
    facts = replication(module) if installed else {}
    has_role = (DATA / "redis.conf").exists()
    head = {
        "server_name": text_of(SERVER_FILES.with_name("server_name")).strip(),
        "installed": installed,
        "has_door": not module.run_command(["systemctl", "is-active", "trqauthd"])[0],
        "has_store": has_store(),
        "has_role": has_role,
        # A lone head may write its first record before the others are there to get it.
        "has_accounts": ACCOUNTING.exists() or (has_store() and not has_role),
        "has_gap": ACCOUNTING_GAP.exists(),
        "leads": facts.get("role") == "master" and facts.get("min_slaves_good_slaves", "0") != "0",
        "ledger": text_of(FOLDER / "ledger.json"),
        "redis": redis_version(module),
        "system": system(),
        "utc_offset": time.localtime().tm_gmtoff,
    }
    module.exit_json(changed=False, head=json.dumps(head))


if __name__ == "__main__":
    main()
