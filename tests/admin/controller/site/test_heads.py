"""What a playbook makes of three heads."""

import re

import pytest
from msgspec.structs import replace

from torsion.admin.controller.site.description import Host, Site
from torsion.admin.controller.site.heads import Head, Purpose, choose
from torsion.admin.controller.site.keys import Keys
from torsion.admin.controller.site.ledger import Ledger
from torsion.admin.controller.site.templates import Templates
from torsion.admin.layout import Layout
from torsion.model.errors import Failure

HOSTS = tuple(Host(name, f"192.0.2.{n}", serves=True) for n, name in enumerate("abc", 1))
SITE = Site("a", HOSTS, {}, {})
BARE = Head(system="Debian 12")
LONE = Head("a", True, True, True, has_accounting=True, redis="7.0", system="Debian 12")
REPLICA = replace(LONE, has_role=True)
PRIMARY = replace(REPLICA, leads=True)


def chosen(*heads, purpose=Purpose.INSTALL, limit="abc"):
    """None does not answer."""
    found = {name: head for name, head in zip("abc", heads, strict=True) if head}
    return choose(SITE, found, list(limit), purpose)


@pytest.mark.parametrize(
    ("heads", "taking_part", "replicating", "behind"),
    [
        ((BARE, BARE, BARE), "abc", "", ""),
        ((BARE, LONE, BARE), "bac", "", "ac"),
        ((REPLICA, REPLICA, PRIMARY), "cab", "cab", ""),
        ((BARE, REPLICA, PRIMARY), "cba", "cb", "a"),
        ((None, REPLICA, PRIMARY), "cb", "cb", ""),
        ((None, BARE, REPLICA), "cb", "c", "b"),
        ((BARE, BARE, REPLICA), "cab", "c", "ab"),
        ((replace(PRIMARY, has_gap=True), REPLICA, REPLICA), "abc", "abc", "a"),
        ((BARE, BARE, replace(REPLICA, has_gap=True)), "cab", "c", "ab"),
    ],
)
def test_a_playbook_acts_through_the_fittest_head(heads, taking_part, replicating, behind):
    choice = chosen(*heads)
    assert (choice.heads, choice.replicating) == (list(taking_part), tuple(replicating))
    assert choice.behind == tuple(behind)


@pytest.mark.parametrize(
    ("heads", "options", "words"),
    [
        ((BARE, BARE, None), {}, "no head that answers has the store"),
        ((LONE, BARE, BARE), {"limit": "ab"}, "a becomes one of three.*missing: c"),
        ((LONE, LONE, BARE), {}, "a has a store that is no copy of that on b"),
        ((PRIMARY, None, None), {}, "two of the three heads; bring back or replace b"),
        ((LONE, BARE, BARE), {"purpose": Purpose.OPERATE}, "run site.yml to install b"),
        ((PRIMARY, REPLICA, None), {"purpose": Purpose.RENEW}, "all three heads"),
        ((PRIMARY, REPLICA, REPLICA), {"purpose": Purpose.RENEW, "limit": "a"}, "--limit"),
        ((BARE, replace(LONE, server_name="b"), BARE), {}, "`pbs_server_name: b`"),
        ((LONE, BARE, Head(system="Debian 13")), {}, "c has Debian 13"),
        ((LONE, BARE, replace(BARE, utc_offset=3600)), {}, r"c at UTC\+1"),
    ],
)
def test_what_could_lose_the_store_or_split_the_heads_is_refused(heads, options, words):
    with pytest.raises(Failure, match=words):
        chosen(*heads, **options)


def test_the_newest_ledger_counts_whichever_head_leads():
    old, new = Ledger(serial=9).text(), Ledger(serial=10).text()
    assert chosen(replace(PRIMARY, ledger=old), replace(REPLICA, ledger=new), BARE).ledger == new


def test_one_head_may_become_three_but_three_stay_the_same_three():
    one = replace(SITE, hosts=HOSTS[:1])
    Ledger().following(one).check_heads(SITE)
    moved = replace(SITE, hosts=(*HOSTS[:2], replace(HOSTS[2], address="192.0.2.9")))
    for other in (one, moved):
        with pytest.raises(Failure, match=r"c at 192\.0\.2\.3"):
            Ledger().following(SITE).check_heads(other)


def test_a_removed_host_is_barred_until_every_head_has_dropped_its_credential():
    larger = replace(SITE, hosts=(*HOSTS, Host("n", "192.0.2.9")))
    ledger = Ledger().following(larger).without(["n"])
    assert ledger.barred_hosts() == ["n"]
    ledger.check_return(SITE, ["a", "b"])
    with pytest.raises(Failure, match="c may still take its old credential"):
        ledger.check_return(larger, ["a", "b"])
    ledger.check_return(larger, ["a", "b", "c"])
    assert ledger.following(larger).barred_hosts() == []


@pytest.mark.parametrize("hosts", [3, 5000, 5001, 40_000])
def test_redis_has_room_for_every_hosts_connections(hosts):
    site = replace(SITE, hosts=HOSTS + (Host("n", "192.0.2.9"),) * (hosts - 3))
    variables = {"site": site, "host": HOSTS[0], "layout": Layout(), "keys": Keys("secret")}
    settings, unit = (
        Templates("").render(name, **variables, program="redis-server", account="redis")
        for name in ("redis.conf.j2", "torsion-redis.service.j2")
    )
    clients = int(re.search(r"^maxclients (\d+)$", settings, re.MULTILINE)[1])
    (files,) = map(int, re.findall(r"^LimitNOFILE=(\d+)$", unit, re.MULTILINE))
    assert 4 * hosts + 1000 < clients <= files - 32  # Redis keeps 32 for itself
