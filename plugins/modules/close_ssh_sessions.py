from __future__ import annotations

DOCUMENTATION = """
module: close_ssh_sessions
short_description: End the SSH sessions that came from certain addresses
description:
  - Ansible's own session is spared, even if it came from one of them.
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
options:
  addresses:
    description: The IP addresses.
    type: list
    elements: str
    required: true
"""

EXAMPLES = """
- name: End the sessions that a removed host has open
  torsion.cluster.close_ssh_sessions:
    addresses: [192.0.2.7]
"""

RETURN = """
# It returns only the values that every module has.
"""

import os
import re
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule


def ancestors() -> Iterator[int]:
    pid = os.getpid()
    while pid > 1:
        yield pid
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def main() -> None:
    addresses = {"type": "list", "elements": "str", "required": True}
    module = AnsibleModule({"addresses": addresses}, supports_check_mode=True)
    ended, own = [], set(ancestors())
    for address in module.params["addresses"]:
        query = ["ss", "--no-header", "--tcp", "--numeric", "--processes", "dst", f"[{address}]"]
        for line in module.run_command(query, check_rc=True)[1].splitlines():
            pids = {int(pid) for pid in re.findall(r'"sshd[\w-]*",pid=(\d+)', line)}
            if pids and not pids & own:
                ended.append(f"a session from {address} is ended")
                for pid in () if module.check_mode else pids:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGTERM)
    module.exit_json(changed=bool(ended), diff={"prepared": "\n".join(ended)} if ended else {})


if __name__ == "__main__":
    main()
