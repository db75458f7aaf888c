"""Each attribute of Torque's is honoured, refused, or harmless for a reason that is documented."""

import re

import pytest
from msgspec.structs import replace

from tests.support.paths import CHECKOUT
from tests.support.server import ANA, BEN, ROOT, directives, job
from torsion.formats.torque.qmgr_language import ATTRIBUTES
from torsion.model.errors import Code
from torsion.protocol.client.requests import Configure, Declare

MANUAL = (CHECKOUT / "docs/reference/qmgr.md").read_text()
SUBJECTS = {"server": "server", "queue": "queue batch", "node": "node n1"}
EVERY = [(target, each) for target, table in ATTRIBUTES.items() for each in table.values()]


def documented(heading):
    """Returns the third cell of each row under the heading, by kind of object and attribute."""
    section = MANUAL.partition(f"\n### {heading}\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| (server|queue|node) \|(.*?)\|(.*?)\|", section, re.MULTILINE)
    return {
        (target, name): cell.strip()
        for target, names, cell in rows
        for name in re.findall(r"`(\w+)`", names)
    }


def store(server, record, **changes):
    """Stores a value without checking it, as an earlier release would have, and restarts."""
    server.state.put(replace(record, **changes))
    server.wait(0)
    server.restart()


def test_the_manual_gives_a_reason_for_each_attribute_that_is_only_kept():
    kept = {(target, each.name) for target, each in EVERY if not (each.effective or each.instead)}
    assert {key for key, why in documented("Kept").items() if why} == kept


def test_the_manual_lists_what_is_refused_and_the_values_that_are_not():
    refused = {(target, a.name): ", ".join(a.accepted) for target, a in EVERY if a.instead}
    assert documented("Refused") == refused


def test_a_value_that_would_be_dropped_is_refused_with_the_way_out(server):
    for target, attribute in ((target, each) for target, each in EVERY if each.instead):
        command = f"set {SUBJECTS[target]} {attribute.name}{'.memory' * ('req_' in attribute.name)}"
        other = {"True": "False", "False": "True"}.get("".join(attribute.accepted), "7")
        refusal = server.refused(Configure(directives(f"{command} = {other}")), ROOT)
        assert (refusal.code, attribute.instead in refusal.detail) == (Code.BAD_VALUE, True)
        for value in attribute.accepted:
            assert server.qmgr(f'{command} = "{value.lower()}"').warnings == ()


@pytest.mark.parametrize("word", ["acl=ana", "TTL=2030-01-01T00:00:00Z", "num_node_boards=2"])
def test_the_nodes_file_is_refused_likewise(server, word):
    refusal = server.refused(Declare(directives(nodes=f"n1 np=4\nn2 np=4 {word}")), ROOT)
    assert re.search(":2: .* is not supported", refusal.detail)


def submitters(server, host):
    return [who for who in (ANA, BEN) if hasattr(server.ask(job(), who, host), "id")]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("acl_user_hosts = ben@n1", [BEN]),
        ("acl_group_hosts = imaging@n1", [ANA]),
        ("acl_user_hosts = ben@n1, acl_group_hosts = imaging@n1", [ANA, BEN]),
        ("acl_user_hosts = ben@n1, submit_hosts = n1", [ANA, BEN]),
        ("node_submit_exceptions = N1", []),
        ("acl_host_enable = True, acl_hosts = -n1", []),
    ],
)
def test_a_list_restricts_who_submits_from_the_hosts_that_it_names(server, setting, expected):
    server.qmgr(f"set server {setting}")
    assert submitters(server, "n1") == expected
    assert submitters(server, "n2") == submitters(server, "head") == [ANA, BEN]


def test_a_user_who_is_listed_for_a_node_may_submit_there_when_nobody_else_may(server):
    server.qmgr("set server allow_node_submit = False, acl_user_hosts = ben@n1")
    assert (submitters(server, "n1"), submitters(server, "n2")) == ([BEN], [])


def test_the_jobs_of_a_queue_run_only_on_nodes_with_its_required_features(server):
    server.qmgr("s n n2 properties = ib,fat\ns n n1 properties = ib")
    server.qmgr("set queue batch features_required = ib,fat")
    for _ in range(2):
        server.submit("nodes=1:ppn=4")
    (run,) = server.schedule()
    assert server.state.runs[str(run)].exec_host.startswith("n2/")


def test_a_job_is_deleted_when_it_outstays_the_route_lifetime(server):
    server.qmgr("c q in queue_type = r, route_destinations = batch, enabled = t, started = t")
    server.qmgr("set queue in route_lifetime = 60\nset queue batch enabled = False")
    number = server.submit(queue="in")
    server.wait(55)
    assert not server.state.jobs[number].ended
    server.wait(10)
    assert server.state.jobs[number].ended
    assert "route_lifetime" in server.comment(number)


def test_a_store_with_a_refused_value_serves_and_can_be_changed(server):
    settings = server.state.settings
    store(server, settings, values=settings.values | {"np_default": "8"})
    server.qmgr("set server comment = open")
    server.finish(server.submit())
    server.qmgr("unset server np_default")
    assert "np_default" not in server.state.settings.values


def test_stored_authorized_users_keep_the_others_out(server):
    settings = server.state.settings
    store(server, settings, values=settings.values | {"authorized_users": "ana@head,*@n1"})
    assert (submitters(server, "head"), submitters(server, "n1")) == ([ANA], [ANA, BEN])


def test_a_node_with_a_stored_acl_runs_nothing_until_that_is_unset(server):
    store(server, server.state.nodes["n1"], kept={"acl": "ben"})
    server.submit("nodes=2")
    assert server.schedule() == []
    refusal = server.refused(Configure(directives("set node n1 state = free")), ROOT)
    assert "unset node n1 acl" in refusal.detail
    server.qmgr("unset node n1 acl\nset node n1 state = free")
    assert len(server.schedule()) == 1
