"""What the head remembers, and the files that follow from it."""

import pytest
from msgspec.structs import replace

from ansible_collections.torsion.cluster.plugins.modules.redis_users import commands, rules_in
from torsion.admin.controller.site.backups import FORMAT, Backup, Manifest, checksum
from torsion.admin.controller.site.description import Host, Site, User
from torsion.admin.controller.site.keys import Keys, Trust
from torsion.admin.controller.site.ledger import Ledger
from torsion.admin.controller.site.templates import Templates
from torsion.model.errors import Failure

HEAD = Host("head", "192.0.2.1", serves=True, login="deploy")
N1, N2 = (Host(f"n{number}", f"192.0.2.1{number}", computes=True) for number in (1, 2))
SITE = Site("head", (HEAD, N1, N2), {}, {}, users=(User("alice", 2001), User("deploy", 2002)))
SMALLER = replace(SITE, hosts=(HEAD, N1))
INSTALLED = Ledger().following(SITE).with_keys({"n1": "type one", "n2": "type two root@n2"})


def rendered(template, ledger, site, keys=None):
    keys = keys or Keys("secret", ledger.trust())
    return Templates("").render(template, site=ledger.whole(site), keys=keys)


def acl(ledger, site, keys=None):
    return rules_in(rendered("redis.acl.j2", ledger, site, keys))


def test_a_host_that_left_the_inventory_keeps_its_credential_until_it_is_shut_out():
    leaving = INSTALLED.following(SMALLER)
    assert acl(leaving, SMALLER) == acl(INSTALLED, SITE)
    assert "n2" not in rendered("nodes.j2", leaving, SMALLER)
    gone = leaving.without(["n2"])
    assert "ACL DELUSER host:n2" in commands(acl(leaving, SMALLER), acl(gone, SMALLER))
    assert "@revoked * type two\n" in rendered("ssh_known_hosts.j2", gone, SMALLER)


def test_a_name_that_comes_back_gets_a_new_password_and_no_other_host_is_hung_up_on():
    back = INSTALLED.without(["n2"]).following(SITE)
    hung_up = [line for line in commands(acl(INSTALLED, SITE), acl(back, SITE)) if "KILL" in line]
    assert hung_up == ["CLIENT KILL USER host:n2"]
    assert back.with_keys({"n2": "type new"}).former_keys == ("type two",)
    assert back.with_keys({"n2": "type two"}).former_keys == ()


def test_a_key_that_a_clone_still_uses_is_not_revoked():
    assert INSTALLED.with_keys({"n2": "type one"}).without(["n2"]).former_keys == ("type two",)


def test_while_the_secret_changes_nobody_is_hung_up_on():
    old = acl(INSTALLED, SITE)
    digests = {name: [rules[1][1:]] for name, rules in old.items()}
    both = acl(INSTALLED, SITE, Keys("new", Trust(old_digests=digests)))
    assert not [line for line in commands(old, both) if "KILL" in line]
    assert f"#{Keys('new').digest('host:n1')}" in both["host:n1"]


def test_a_user_who_leaves_is_barred_but_never_the_one_that_ansible_logs_in_as():
    nobody = replace(SITE, users=())
    ledger = Ledger.parse(INSTALLED.following(nobody).text().encode())
    assert ledger.following(nobody).barred_users == ("alice",)
    assert ledger.following(SITE).barred_users == ()
    assert INSTALLED.following(replace(nobody, local_accounts=False)).barred_users == ()


def test_queues_make_no_host_stale_and_users_do():
    assert INSTALLED.digests(replace(SITE, queues={"new": {}})) == INSTALLED.digests(SITE)
    assert INSTALLED.digests(replace(SITE, users=())) != INSTALLED.digests(SITE)


def test_a_backup_is_private_and_refused_once_damaged(tmp_path):
    part, path, copy = tmp_path / "part", tmp_path / "backup.tar", tmp_path / "copy"
    part.write_bytes(b"the store" * 2000)
    backup = Backup(Manifest(FORMAT, "head", "1", "today", checksum(part)), b"{}", b"secret")
    backup.write(path, part)
    assert path.stat().st_mode & 0o777 == 0o600
    assert (Backup.read(path, copy), copy.read_bytes()) == (backup, part.read_bytes())
    whole = path.read_bytes()
    for damaged, words in (
        (whole.replace(b"the store", b"the stove", 1), "checksum"),
        (whole[:9000], "cut short"),
        (b"", "no backup"),
    ):
        path.write_bytes(damaged)
        with pytest.raises(Failure, match=words):
            Backup.read(path, copy)


def test_a_change_between_local_and_directory_accounts_reaches_the_hosts():
    directory = replace(SITE, local_accounts=False)
    assert INSTALLED.digests(directory)["accounts"] != INSTALLED.digests(SITE)["accounts"]
