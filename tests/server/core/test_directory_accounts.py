"""Accounts named as Active Directory and SSSD name them, wherever the server meets a name."""

import pytest

from tests.support.server import ANA, ROOT, directives, job
from torsion.model.cluster.reservation import Reservation
from torsion.model.cluster.tokens import digest_of
from torsion.model.errors import Code
from torsion.model.job.spec import Identity
from torsion.protocol.client.requests import Configure, JobFilter, Reserve
from torsion.protocol.client.task_requests import BrowseJobs
from torsion.protocol.client.tokens import IssueToken, RevokeTokens
from torsion.protocol.store.commits import Accounted, Mail

EVERYONE, HPC = "domain users@ad.example.com", "hpc@ad.example.com"
CAROL = Identity("carol@ad.example.com", 5001, EVERYONE, (EVERYONE, HPC))
DAVE = Identity("dave@ad.example.com", 5002, EVERYONE, (EVERYONE,))
ERIN = Identity("AD\\erin", 5003, "AD\\domain users", ("AD\\domain users",))
LOCAL_CAROL = Identity("carol", 1003, "carol", ("carol", "hpc"))
PEOPLE = CAROL, DAVE, ERIN, LOCAL_CAROL


def admitted(server):
    return [who for who in PEOPLE if hasattr(server.ask(job(), who), "id")]


@pytest.mark.parametrize("holder", ["server", "queue batch"])
@pytest.mark.parametrize(
    ("acl", "expected"),
    [
        ('"-carol@ad.example.com,+"', [DAVE, ERIN, LOCAL_CAROL]),
        ("Carol@AD.example.com", [CAROL]),
        ("carol@ad.example.com@head,dave@ad.example.com@n1", [CAROL]),
        ("ad\\Erin,carol@head", [ERIN, LOCAL_CAROL]),
    ],
)
def test_a_list_of_users_admits_those_whom_it_names(server, holder, acl, expected):
    server.qmgr(f"set {holder} acl_user_enable = True, acl_users = {acl}")
    assert admitted(server) == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ('acl_groups = "Domain Users@ad.example.com"', [CAROL, DAVE]),
        ('acl_groups = "AD\\Domain Users"', [ERIN]),
        (f"acl_groups = {HPC}, acl_group_sloppy = True", [CAROL]),
        (f'acl_groups = "{EVERYONE},-{HPC}"', [DAVE]),
        (
            f'acl_groups = "{EVERYONE}", acl_logic_or = t, acl_user_enable = t, '
            f"acl_users = -{DAVE.user}",
            [CAROL],
        ),
    ],
)
def test_a_list_of_groups_admits_their_members_unless_one_is_denied(server, settings, expected):
    server.qmgr(f"set queue batch acl_group_enable = True, {settings}")
    assert admitted(server) == expected


def test_a_queue_that_turns_secondary_groups_off_outweighs_the_server(server):
    server.qmgr(f"s s acl_group_sloppy = t\ns q batch acl_group_enable = t, acl_groups = {HPC}")
    assert admitted(server) == [CAROL]
    server.qmgr("set queue batch acl_group_sloppy = False")
    assert admitted(server) == []


def test_a_barred_name_bars_that_account_alone(server):
    server.qmgr("set server barred_users = Dave@AD.example.com,carol")
    assert admitted(server) == [CAROL, ERIN]


@pytest.mark.parametrize("entry", [CAROL.user, f"{CAROL.user}@head", "CAROL@ad.example.com@*"])
def test_a_manager_from_a_directory_gives_her_local_namesake_no_rights(server, entry):
    server.qmgr(f"set server managers = {entry}")
    change = Configure(directives("set server owner_purge = True"))
    assert server.refused(change, LOCAL_CAROL).code is Code.UNAUTHORIZED
    server.ok(change, CAROL)
    server.qmgr(f"set server managers -= {entry.swapcase()}")
    assert server.refused(change, CAROL).code is Code.UNAUTHORIZED


@pytest.mark.parametrize(
    "setting",
    [
        'acl_users = "-ana ben,+"',
        "acl_users = !ana",
        "acl_users = *@head",
        "acl_users = a@b@c@d",
        'acl_groups = "lab -guests"',
        'acl_hosts = "-node[1,3],+"',
    ],
)
def test_an_entry_that_cannot_be_read_is_refused(server, setting):
    refusal = server.refused(Configure(directives(f"set queue batch {setting}")), ROOT)
    assert "each item must be" in refusal.detail


@pytest.mark.parametrize(
    ("typed", "owner"),
    [
        ("Carol@AD.example.com", CAROL),
        ("carol@ad.example.com@head", CAROL),
        ("ad\\erin", ERIN),
        ("carol", LOCAL_CAROL),
        ("carol@head", LOCAL_CAROL),
    ],
)
def test_a_filter_by_user_lists_the_jobs_of_that_account_alone(server, typed, owner):
    number = {who: server.submit(who=who) for who in PEOPLE}[owner]
    rows = server.page(where=JobFilter(users=(typed,))).rows
    assert [row.job.number for row in rows] == [number]
    assert [each.number for each in server.query(BrowseJobs((typed,)), ROOT).jobs] == [number]


def test_a_reservation_admits_a_group_with_a_blank_and_refuses_a_host(server):
    def reserve(**admitted):
        return Reserve(Reservation("", ("n1", "n2"), server.state.now, **admitted))

    assert "names a host" in server.refused(reserve(users=(f"{CAROL.user}@head",)), ROOT).detail
    server.ok(reserve(groups=(EVERYONE.title(),)), ROOT)
    server.submit(who=ANA)
    number = server.submit(who=CAROL)
    assert [run.job for run in server.schedule()] == [number]


@pytest.mark.parametrize(
    ("target", "first"),
    [
        ("user_target.Dave@AD.example.com", DAVE),
        ("user_target.AD\\erin", ERIN),
        ('group_target."AD\\Domain Users"', ERIN),
    ],
)
def test_a_fair_share_target_counts_for_the_account_that_it_names(server, target, first):
    server.qmgr(f"set server fairshare_{target} = 90")
    server.submit("nodes=1:ppn=4", who=ANA)
    (run,) = server.schedule()
    server.wait(600)
    server.end(run)
    numbers = {who: server.submit("nodes=2:ppn=4", who=who) for who in PEOPLE}
    assert [run.job for run in server.schedule()] == [numbers[first]]
    server.qmgr(f"unset server fairshare_{target}")
    assert not any(key.startswith("fairshare") for key in server.state.settings.values)


def test_a_manager_revokes_the_tokens_of_the_account_that_is_named(server):
    for who in (CAROL, LOCAL_CAROL):
        server.ok(IssueToken(digest_of(who.user)), who)
    revoked = server.ok(RevokeTokens(user="Carol@AD.example.com"), ROOT)
    assert [token.holder for token in revoked.tokens] == [CAROL]


def test_mail_goes_to_the_address_behind_each_kind_of_name(server):
    server.qmgr("set server mail_domain = mail.example")
    for who in (CAROL, ERIN):
        server.finish(server.submit(who=who, mail_points="e"))
    recipients = [mail.recipients for mail in server.written(Mail)]
    assert recipients == [(CAROL.user,), ("erin@mail.example",)]


def test_a_job_runs_and_is_accounted_under_the_whole_names_of_its_user_and_group(server):
    assert server.refused(job(group=HPC), LOCAL_CAROL).code is Code.BAD_USER
    server.finish(server.submit(who=CAROL, group=f"{HPC.upper()}@head"))
    record = server.written(Accounted)[-1].text
    assert f"user={CAROL.user} group={HPC} " in record
    assert f" owner={CAROL.user}@head " in record
