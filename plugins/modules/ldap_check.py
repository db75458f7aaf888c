from __future__ import annotations

DOCUMENTATION = """
module: ldap_check
short_description: Read the search base from LDAP, as SSSD will
description:
  - SSSD starts even if it cannot use its server, so this module finds the faults first.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
"""

EXAMPLES = """
- name: Try the directory
  torsion.cluster.ldap_check:
"""

RETURN = """
# It returns only the values that every module has.
"""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

_SECONDS = "15"
# By ldapsearch's exit status, which is LDAP's result code.
_ADVICE = {
    32: "check pbs_ldap_base, and whether reading it takes pbs_ldap_bind_dn",
    34: "check pbs_ldap_base and pbs_ldap_bind_dn",
    48: "set pbs_ldap_bind_dn and pbs_ldap_password",
    49: "check pbs_ldap_bind_dn and pbs_ldap_password",
    50: "check that pbs_ldap_bind_dn may read the directory",
}
_OTHERWISE = (
    "check that this host reaches the server, that the server's certificate names it as"
    " pbs_ldap_uri does, and that pbs_ldap_ca holds that certificate's authority"
)


def fault_of(module: AnsibleModule, ldap: dict[str, Any], uri: str, scratch: Path) -> str:
    argv = ["ldapsearch", "-x", "-H", uri, "-b", ldap["base"], "-s", "base", "-l", _SECONDS]
    environment = {"LDAPTLS_REQCERT": "demand", "LDAPNETWORK_TIMEOUT": _SECONDS}
    environment["LDAPTIMEOUT"] = _SECONDS
    if ldap["tls"] and uri.startswith("ldap:"):
        argv.append("-ZZ")
    if ldap["ca"]:
        (scratch / "ca").write_text(ldap["ca"])
        environment["LDAPTLS_CACERT"] = str(scratch / "ca")
    if ldap["bind_dn"]:  # any user could read a password among the arguments
        (scratch / "password").touch(0o600)
        (scratch / "password").write_text(module.params["password"])
        argv += ["-D", ldap["bind_dn"], "-y", str(scratch / "password")]
    status, stdout, stderr = module.run_command(
        [*argv, "-LLL", "1.1"], environ_update=environment, expand_user_and_vars=False
    )
    if not status:
        return ""
    said = " ".join((stderr or stdout).split())
    return f"cannot read {ldap['base']} at {uri} ({said}); {_ADVICE.get(status, _OTHERWISE)}"


def main() -> None:
    module = AnsibleModule(
        {"ldap": {"type": "dict", "required": True}, "password": {"no_log": True}},
        supports_check_mode=True,
    )
    if module.check_mode and not shutil.which("ldapsearch"):
        module.exit_json(changed=False)
    ldap = module.params["ldap"]
    with tempfile.TemporaryDirectory(dir="/run") as scratch:
        faults = [fault_of(module, ldap, uri, Path(scratch)) for uri in ldap["uris"]]
    if all(faults):
        module.fail_json("\n".join(faults))
    for fault in filter(None, faults):
        module.warn(fault)
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
