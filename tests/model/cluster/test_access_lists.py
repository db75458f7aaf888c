"""Who an access list admits, with accounts named as a directory names them."""

import pytest

from torsion.model.cluster.account_names import mail_address, name_among
from torsion.model.cluster.hostnames import HostNames, admits_group

CAROL = "carol@ad.example.com"
HOSTS = HostNames(["login1:login1.lab.example"])


def admits(acl: str, user: str, host: str = "login1") -> bool:
    return HOSTS.admits_user(acl.split(","), user, host)


@pytest.mark.parametrize(
    ("entry", "user"),
    [
        (CAROL, CAROL),
        ("Carol@AD.Example.COM", CAROL),
        (f"{CAROL}@login1", CAROL),
        (f"{CAROL}@*.lab.example", CAROL),
        ("carol@ad", "carol@AD"),
        (r"ad\Carol", r"AD\carol"),
        (r"AD\carol@login1", r"AD\carol"),
        ("carol", "carol"),
        ("carol@login1.lab.example", "carol"),
        ("carol@login[1-12]", "carol"),
    ],
)
def test_an_entry_that_names_a_user_admits_her_and_with_a_minus_denies_her(entry, user):
    assert admits(entry, user)
    assert not admits(f"-{entry},+", user)
    assert not admits(entry, "dave")
    assert admits(f"-{entry},+", "dave@ad.example.com")


@pytest.mark.parametrize(
    ("entry", "user"),
    [
        (CAROL, "carol"),
        (CAROL, "carol@other.example.com"),
        (f"{CAROL}@login2", CAROL),
        ("carol@login2", "carol"),
        ("carol@login2", r"AD\carol"),
    ],
)
def test_an_entry_for_another_account_or_host_neither_admits_nor_denies(entry, user):
    assert not admits(entry, user)
    assert admits(f"-{entry},+", user)


@pytest.mark.parametrize(
    ("entry", "user"),
    [
        ("carol", CAROL),
        ("carol@*", CAROL),
        ("carol@login1", "carol@login1"),
        ("Carol", "carol"),
        (r"EXAMPLE\carol", CAROL),
        (r"EXAMPLE\carol", "carol"),
        (CAROL, r"EXAMPLE\carol"),
        ("carol@AD", CAROL),
        ("*@ad.example.com", CAROL),
        ("*@login1", "carol"),
    ],
)
def test_an_entry_that_only_may_mean_a_user_denies_her_but_never_admits_her(entry, user):
    assert not admits(entry, user)
    assert not admits(f"-{entry},+", user)


@pytest.mark.parametrize("entry", ["+-carol", "--carol", "- carol", "-carol@"])
def test_a_badly_written_denial_still_denies(entry):
    assert not admits(f"{entry},+", "carol")


def test_a_denial_holds_after_a_wider_entry_and_yields_to_a_narrower_one_before_it():
    assert not admits("carol,-carol@login1", "carol")
    assert admits("carol@login1,-carol", "carol")
    assert admits(f"{CAROL},-carol", CAROL)
    assert not HOSTS.admits_host(["*.lab.example", "-login1"], "login1")
    assert HOSTS.admits_host(["login1", "-*.lab.example"], "login1")


def test_a_denial_of_hosts_holds_for_a_range_of_numbers_and_for_an_unknown_domain():
    acl = ["-node[8-12]", "+"]
    assert [n for n in range(1, 200) if not HOSTS.admits_host(acl, f"node{n}")] == [*range(8, 13)]
    assert not HOSTS.admits_host(["-gpu*.lab.example", "+"], "gpu1")
    assert HOSTS.admits_host(["-*.other.example", "+"], "login1")


def test_a_denied_group_shuts_out_its_members_whatever_else_admits_them():
    everyone, students = "domain users@ad.example.com", "students@ad.example.com"
    acl = ["Domain Users@ad.example.com", f"-{students}"]
    assert admits_group(acl, [everyone])
    assert not admits_group(acl, ["domain users"])
    assert not admits_group(acl, [everyone, students])
    assert not admits_group(acl, [everyone], others=[students])


def test_a_typed_group_loses_its_ending_only_if_that_is_a_host():
    def chosen(typed: str, *groups: str) -> str | None:
        return name_among(typed, groups, lambda host: HOSTS.means(host, "login1"))

    hpc = "hpc@ad.example.com"
    assert chosen("HPC@ad.example.com", "hpc", hpc) == chosen(f"{hpc}@login1", "hpc", hpc) == hpc
    assert chosen("hpc@login1.lab.example", "hpc", hpc) == "hpc"
    assert chosen(hpc, "hpc") is None


@pytest.mark.parametrize(
    ("recipient", "address"),
    [
        ("carol", "carol@mail.example"),
        (r"AD\carol", "carol@mail.example"),
        (CAROL, CAROL),
        (f"{CAROL}@login1", CAROL),
        ("carol ann@ad.example.com", '"carol ann"@ad.example.com'),
    ],
)
def test_mail_to_a_user_goes_to_a_valid_address(recipient, address):
    assert mail_address(recipient, "mail.example") == address
