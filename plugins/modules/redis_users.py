from __future__ import annotations

DOCUMENTATION = """
module: redis_users
short_description: Give the running Redis and Sentinel the users that their ACL files list
description:
  - It disconnects only a user who has gone or has lost a password, whereas C(ACL LOAD) in Redis
    7.0 would disconnect everybody.
  - In check mode it reports no change, since the diff of the ACL file shows it.
  - The collection's roles use this module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: partial
"""

EXAMPLES = """
- name: Bring Redis's users into force
  torsion.cluster.redis_users:
"""

RETURN = """
users:
  description: The users that changed.
  type: list
  elements: str
  returned: unless in check mode
"""

from collections.abc import Iterator

from ansible.module_utils.basic import AnsibleModule

from ansible_collections.torsion.cluster.plugins.module_utils.store import (
    SETTINGS,
    is_replicated,
    is_stopped,
    redis_cli,
)

_UNLISTED = ("default", "replica")  # The replication managers make the replicas' logins.
_FILES = {"redis": "users.acl", "sentinel": "sentinel.acl"}


def rules_in(text: str) -> dict[str, list[str]]:
    users = (line.split() for line in text.splitlines() if line.startswith("user "))
    return {name: rules for _, name, *rules in users if name.partition(":")[0] not in _UNLISTED}


def passwords(rules: list[str]) -> set[str]:
    return {rule for rule in rules if rule.startswith("#")}


def commands(live: dict[str, list[str]], wanted: dict[str, list[str]]) -> Iterator[str]:
    for name in live:
        if name not in wanted:
            yield f"ACL DELUSER {name}"
    for name, rules in wanted.items():
        yield f"ACL SETUSER {name} reset {' '.join(rules)}"
        if passwords(live.get(name, [])) - passwords(rules):
            yield f"CLIENT KILL USER {name}"


def converge(module: AnsibleModule, kind: str) -> list[str]:
    """Applies the ACL file, and returns the users that changed."""
    wanted = rules_in((SETTINGS / "redis" / _FILES[kind]).read_text())
    before = rules_in(redis_cli(module, "ACL", "LIST", kind=kind))
    script = "\n".join([*commands(before, wanted), "ACL LIST"])
    output = redis_cli(module, commands=script, kind=kind)
    if errors := [line for line in output.splitlines() if line.startswith(("ERR", "NOPERM"))]:
        module.fail_json(f"{kind.title()} refuses {_FILES[kind]}: {errors[0]}")
    after = rules_in(output)
    return [  # "reset" sets a flag that a user from the file lacks
        name
        for name in {**before, **after}
        if {*before.get(name, ()), "sanitize-payload"} != {*after.get(name, ()), "sanitize-payload"}
    ]


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    if module.check_mode:  # The diff of the ACL file has shown the change.
        module.exit_json(changed=False)
    kinds = ["redis"]
    if is_replicated():  # A stopped daemon reads its file when it starts.
        kinds = [kind for kind in _FILES if not is_stopped(module, kind)]
    differing = [name for kind in kinds for name in converge(module, kind)]
    module.exit_json(changed=bool(differing), users=differing)


if __name__ == "__main__":
    main()
