from __future__ import annotations

DOCUMENTATION = """
module: mail_relay_check
short_description: Greet the mail relay and log in, as Postfix will
description:
  - Postfix only queues mail that it cannot pass on, so this module finds the faults first. It
    sends no mail.
  - It needs the role C(torsion.cluster.inventory) to have run. The collection's roles use this
    module. It may change in any release.
author: The Torsion project
attributes:
  check_mode:
    description: Can run with C(--check), and then changes nothing.
    support: full
"""

EXAMPLES = """
- name: Try the relay
  torsion.cluster.mail_relay_check:
"""

RETURN = """
# It returns only the values that every module has.
"""

import smtplib
import ssl
from typing import Any

from ansible.module_utils.basic import AnsibleModule

_SECONDS = 30


def greet(relay: dict[str, Any], password: str) -> None:
    context = ssl.create_default_context(cadata=relay["ca"] or None)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Postfix is not that strict
    if not relay["tls"]:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    address = relay["host"], relay["port"], relay["own_name"]
    with (
        smtplib.SMTP_SSL(*address, timeout=_SECONDS, context=context)
        if relay["implicit_tls"]
        else smtplib.SMTP(*address, timeout=_SECONDS)
    ) as connection:
        connection.ehlo_or_helo_if_needed()
        if relay["tls"] and not relay["implicit_tls"]:
            connection.starttls(context=context)
        if relay["user"] and (relay["user"] + password).isascii():  # smtplib sends nothing else
            connection.login(relay["user"], password)


def fault_of(relay: dict[str, Any], password: str) -> str:
    try:
        greet(relay, password)
    except OSError as error:
        if isinstance(error, smtplib.SMTPAuthenticationError):
            advice = "check pbs_mail_relay_user and pbs_mail_relay_password"
        elif isinstance(error, ssl.SSLCertVerificationError):
            advice = "name it as its certificate does, and give the authority in pbs_mail_relay_ca"
        elif "STARTTLS" in str(error):
            advice = "use a port with TLS, or set pbs_mail_relay_tls: false"
        else:
            advice = "check pbs_mail_relay, and that this host reaches it"
        return f"cannot use the relay {relay['host']} on port {relay['port']} ({error}); {advice}"
    return ""


def main() -> None:
    module = AnsibleModule(
        {"relay": {"type": "dict", "required": True}, "password": {"no_log": True}},
        supports_check_mode=True,
    )
    if fault := fault_of(module.params["relay"], module.params["password"]):
        module.fail_json(fault)
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
