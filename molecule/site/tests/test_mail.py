"""A job's mail reaches the site's relay, which `ldap` plays."""

import secrets

from tests.support.lab import on
from tests.support.site_hosts import Job, wait_on


def test_a_jobs_mail_reaches_the_relay():
    address = f"{secrets.token_hex(4)}@example.org"
    job = Job("true", f"-m e -M {address}")
    wait_on("ldap", f"grep -rq 'X-RcptTo: {address}' /var/mail/sink/new")
    mail = on("ldap", f"grep -rl {address} /var/mail/sink/new | xargs cat").stdout
    assert f"PBS Job Id: {job.id}" in mail


def test_the_head_takes_no_mail_from_the_network():
    assert not on("head", "ss --no-header --listening --tcp sport = :25").stdout
