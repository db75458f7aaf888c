"""The firewall admits the cluster's ports and the operator, and keeps the site's own rules."""

import re
from types import SimpleNamespace
from xml.etree import ElementTree

import msgspec
import pytest
from msgspec.structs import replace

from ansible_collections.torsion.cluster.plugins.module_utils import firewall
from ansible_collections.torsion.cluster.plugins.module_utils.site_service import SiteService
from torsion.admin.controller.site.description import Host, Site, Web
from torsion.admin.controller.site.firewall import rules_for

HEAD, LOGIN = Host("head", "192.0.2.1", serves=True), Host("login", "192.0.2.9")
NODES = tuple(Host(f"n{last}", f"192.0.2.{last}", computes=True) for last in (4, 5))
SITE = Site("head", (HEAD, LOGIN, *NODES), {}, {})


def ports(site, host):
    return {f"{rule.port}/{rule.protocol}": rule.sources for rule in rules_for(site, host)}


def test_each_host_admits_exactly_what_it_serves():
    cluster = ("192.0.2.1/32", "192.0.2.4/31", "192.0.2.9/32")
    assert ports(SITE, LOGIN) == {"ssh/tcp": cluster}
    assert ports(SITE, HEAD) == {"ssh/tcp": cluster, "15001/tcp": cluster}
    assert ports(SITE, NODES[0]) == {"ssh/tcp": cluster, "/": ("192.0.2.4/31",)}
    more = ports(replace(SITE, shared_home=True, chrony=True, web=Web(enabled=True)), HEAD)
    assert (more["2049/tcp"], more["123/udp"], more["8443/tcp"]) == (cluster, cluster, ())
    three = replace(SITE, hosts=(HEAD, *(replace(node, serves=True) for node in NODES), LOGIN))
    assert ports(three, HEAD)["15002/tcp"] == cluster[:2]


def test_firewalld_gets_a_rule_for_each_family_of_addresses():
    wanted = [("", "22", "tcp"), ("192.0.2.4/31", "", ""), ("2001:db8::1/128", "123", "udp")]
    policy = ElementTree.fromstring("\n".join(firewall.policy_lines(wanted)))
    assert policy.find("port").attrib == {"port": "22", "protocol": "tcp"}
    rules = [(rule.get("family"), [part.tag for part in rule]) for rule in policy.iter("rule")]
    assert rules == [("ipv4", ["source", "accept"]), ("ipv6", ["source", "port", "accept"])]


class Ufw(SimpleNamespace):
    """A host whose sshd listens on port 2222."""

    check_mode = False

    def add(self, rule, first):
        """A rule for the same traffic is replaced, and keeps `prepend` from adding any."""
        traffic = [each.partition(" comment")[0].split()[2:] for each in (*self.rules, rule)]
        if (place := traffic.index(traffic[-1])) == len(self.rules):
            self.rules.insert(0 if first else place, rule)
        elif not first:
            self.rules[place] = rule

    def run_command(self, argv, **_):
        command = argv[-1] if argv[0] == "/bin/sh" else " ".join(argv)
        if command == "ufw show added":
            return 0, "\n".join(self.rules), ""
        if adding := re.fullmatch("ufw (prepend )?((?:allow|deny|limit) .*)", command):
            self.add(f"ufw {adding[2]}".replace("Torsion", "'Torsion'"), first=bool(adding[1]))
        elif command.startswith("ufw delete"):
            self.rules.remove(f"{command.replace(' delete', '')} comment 'Torsion'")
        elif command.startswith("ufw"):
            self.on = "enable" in command
        if self.on:
            assert any("2222" in rule for rule in self.rules), "the operator is locked out"
        return 0, "listenaddress [::]:2222\n" if command.endswith("sshd -T") else "", ""


@pytest.fixture
def apply(host_records, monkeypatch):
    monkeypatch.setattr(firewall, "is_installed", lambda tool: tool == "ufw")
    monkeypatch.setattr(firewall, "is_on", lambda module, tool: tool == "ufw" and module.on)

    def apply(host, site=SITE):
        rules = msgspec.to_builtins(rules_for(site, NODES[0]))
        return firewall.apply_rules(host, {"rules": rules, "login_ports": []}).diffs

    return apply


def test_a_firewall_that_was_off_admits_every_login_and_is_switched_off_again(apply):
    host = Ufw(on=False, rules=[])
    assert apply(host)
    assert not apply(host)
    assert host.on
    assert host.rules == [
        "ufw allow from 192.0.2.4/31 comment 'Torsion'",
        "ufw allow 2222/tcp comment 'Torsion'",
    ]
    apply(host, replace(SITE, hosts=SITE.hosts[:-1]))
    assert host.rules[:-1] == ["ufw allow from 192.0.2.4 comment 'Torsion'"]
    SiteService(host, "firewall").remove()
    assert (host.on, host.rules) == (False, [])


def test_a_firewall_that_was_on_keeps_its_own_rules_and_its_say_on_logins(apply):
    theirs = ["ufw limit 2222/tcp", "ufw allow from 192.0.2.4/31"]
    host = Ufw(on=True, rules=list(theirs))
    apply(host)
    assert host.rules[3:] == theirs
    assert all(" from 192.0.2." in rule for rule in host.rules[:3])
    SiteService(host, "firewall").remove()
    assert (host.on, host.rules) == (True, theirs)


@pytest.mark.parametrize("on", [False, True])
def test_a_rule_of_the_sites_for_the_same_traffic_comes_back(apply, on):
    theirs = ["ufw limit 2222/tcp comment 'by hand'", "ufw deny from 192.0.2.4/31"]
    host = Ufw(on=on, rules=list(theirs))
    apply(host)
    assert not apply(host)
    assert "ufw allow from 192.0.2.4/31 comment 'Torsion'" in host.rules
    SiteService(host, "firewall").remove()
    assert (host.on, host.rules) == (on, theirs)
