"""A directory service that hangs counts as an outage, so commands try again."""

import asyncio
import os
import pwd
import threading
from types import SimpleNamespace

from torsion.authd import accounts
from torsion.authd.service import AuthdService
from torsion.commands import relay


def test_a_command_is_told_to_try_again_while_accounts_cannot_be_looked_up(tmp_path, monkeypatch):
    answered, closings = threading.Event(), []
    monkeypatch.setattr(accounts, "_LOOKUP_SECONDS", 0)
    monkeypatch.setattr(accounts, "_look_up", lambda user: answered.wait())

    async def receive():
        return relay.CALL, b""

    caller = SimpleNamespace(uid=1000, receive=receive, close=lambda *last: closings.append(last))
    try:
        asyncio.run(AuthdService(SimpleNamespace(home=tmp_path), None, None).serve(caller))
    finally:
        answered.set()
    assert closings[0] == (relay.BUSY, "this host's account database does not answer for 1000")


def test_groups_are_found_without_the_call_that_stops_every_thread(monkeypatch):
    user = pwd.getpwuid(os.getuid())
    expected = tuple(map(accounts._group_name, os.getgrouplist(user.pw_name, user.pw_gid)))
    monkeypatch.delattr(os, "getgrouplist")
    assert asyncio.run(accounts.Accounts().find(user.pw_uid)).groups == expected
