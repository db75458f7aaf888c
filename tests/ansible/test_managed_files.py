"""What the roles write into files that a host already has."""

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from ansible_collections.torsion.cluster.plugins.module_utils.host import (
    with_block,
    write_atomically,
)
from ansible_collections.torsion.cluster.plugins.module_utils.journal import Journal
from ansible_collections.torsion.cluster.plugins.module_utils.managed_paths import off_loopback
from torsion.admin.controller.site.keys import Keys


@pytest.mark.parametrize("place", ["first", "last"])
def test_a_block_is_replaced_and_removed_without_touching_the_rest(place):
    once = with_block("theirs\n", "old", place)
    again = with_block(f"above\n{once}below\n", "new", place)
    assert again == f"above\n{once.replace('old', 'new')}below\n"
    assert with_block(once, "", place) == "theirs\n"


def test_a_block_that_must_be_read_first_moves_ahead_of_the_hosts_lines():
    theirs = "account sufficient pam_localuser.so\n"
    moved = with_block(with_block(theirs, "old"), "new", "always_first")
    assert moved == with_block(theirs, "new", "first") == with_block(moved, "new", "always_first")
    assert with_block(moved, "", "always_first") == theirs


def test_a_block_that_lost_its_end_takes_no_line_with_it():
    begun = with_block("", "ours").splitlines(keepends=True)[0]
    assert with_block(f"{begun}theirs\n", "ours").endswith("theirs\n")


def test_only_loopback_lines_lose_the_hosts_names():
    hosts = "127.0.0.1 localhost N1\n127.0.1.1\tn1.lab n1\n# n1\n192.0.2.9 n1\n"
    assert off_loopback(hosts, ["n1", "n1.lab"]) == "127.0.0.1 localhost\n# n1\n192.0.2.9 n1\n"


def test_a_host_certificate_is_renewed_only_for_a_new_key_name_or_secret():
    key, other_key = (
        Ed25519PrivateKey.generate()
        .public_key()
        .public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
        .decode()
        for _ in range(2)
    )
    current = Keys("one").host_certificate(key, ["n1"], "garbage")
    assert Keys("one").host_certificate(key, ["n1"], current) == current
    assert Keys("one").host_certificate(other_key, ["n1"], current) != current
    assert Keys("one").host_certificate(key, ["n1", "n1.lab"], current) != current
    assert Keys("two").host_certificate(key, ["n1"], current) != current


def test_the_journal_puts_back_what_was_there_before_the_first_change(tmp_path):
    theirs, new, hosts = (tmp_path / name for name in ("config", "unit", "hosts"))
    theirs.write_text("Torque's")
    theirs.chmod(0o640)
    original = "127.0.0.1 localhost N1\n192.0.2.9 other\n127.0.1.1\tn1.lab n1\n"
    hosts.write_text(original)
    for text in ("first", "second"):
        for path in (theirs, new):
            Journal(tmp_path).note(path, False, [])
            write_atomically(path, text.encode(), 0o644)
    Journal(tmp_path).note_block(hosts, original.splitlines()[::2], [])
    hosts.write_text(with_block(off_loopback(original, ["n1", "n1.lab"]), "ours", "first"))

    foretold = list(Journal(tmp_path).undo_files(dry_run=True))
    assert new.exists()
    assert list(Journal(tmp_path).undo_files(dry_run=False)) == foretold

    assert (theirs.read_text(), theirs.stat().st_mode & 0o777) == ("Torque's", 0o640)
    assert (new.exists(), hosts.read_text()) == (False, original)
    assert not list(Journal(tmp_path).undo_files(dry_run=False))
