"""Reads the install state from the head, and compares it with the inventory."""

from pathlib import Path

from msgspec.structs import replace

from ansible_collections.torsion.cluster.plugins.plugin_utils.action import (
    ClusterAction,
    Result,
    Variables,
)
from ansible_collections.torsion.cluster.plugins.plugin_utils.install_state import (
    Progress,
)
from torsion.admin.controller.remote.patterns import folded
from torsion.admin.controller.site import installed
from torsion.admin.controller.site.description import Site
from torsion.admin.controller.site.ledger import PATH, Ledger
from torsion.admin.controller.site.playbook_run import PlaybookRun
from torsion.model.errors import Failure, did_you_mean, listed


class ActionModule(ClusterAction):
    def act(self, run: PlaybookRun, host: str, variables: Variables) -> Result:
        options, site = self.options(), run.site
        stored = self.module("head_file", variables, path=PATH)["text"]
        stored = stored or "".join(options["restored_text"])
        newest = run.heads.ledger or stored
        if not (newest or options["allow_uninstalled"]):
            raise Failure(f"Torsion is not installed on {site.server.name}; run site.yml first")
        past = Ledger.parse(newest.encode()) if newest else Ledger()
        if not options["restoring"]:
            past.check_heads(site)
        ledger = past.following(site)
        origin = dict(options["origin"])
        origin["replace"] |= options["any_secret"]
        origin["former"] = [each.tls for each in ledger.former_authorities]
        if not origin["replace"]:
            _check_secret(ledger, origin["authority"], origin["file"])
        removing = [_known_name(typed, ledger, site) for typed in options["remove"]]
        site = replace(site, hosts=tuple(each for each in site.hosts if each.name not in removing))
        if options["admit"] and not options["restoring"]:
            past.check_return(site, run.heads.heads)
        leaving = ledger.leaving(site)
        dismissing = [name for name in leaving if options["dismiss"] or name in removing]
        progress = Progress(stored, newest, ledger, site, dismissing, bool(removing))
        progress.save(run)
        state = _compare(
            progress, Path(run.overrides), set(variables["ansible_play_hosts_all"])
        ) | {
            "origin": origin,
            "begins_anew": not (newest or options["restoring"]),
            "removing": removing,
            "addresses": [ledger.hosts[name].address for name in dismissing],
            "leaving": leaving,
        }
        return {"changed": False, "install_state": state}


def _compare(progress: Progress, own_templates: Path, within_limit: set[str]) -> Result:
    """Sorts the inventory's hosts by what they were last given."""
    ledger, site = progress.ledger, progress.site
    hosts = {each.name: ledger.hosts[each.name] for each in site.hosts}
    complete = {name: host for name, host in hosts.items() if host.accounts}
    wanted = tuple(ledger.digests(site).values())
    recorded = {name: host.settings for name, host in complete.items() if name in within_limit}
    unapplied = installed.differences(recorded, installed.digests(site, own_templates))
    return {
        "unapplied": {name: folded(where) for name, where in unapplied.items()},
        "unrecorded": folded(name for name, settings in recorded.items() if not settings),
        # Only site.yml installs a head.
        "new": [name for name in hosts if name not in complete and name not in ledger.heads],
        "installed": list(complete),
        "stale": [
            name
            for name, host in complete.items()
            if progress.dismissing or (host.accounts, host.peers) != wanted
        ],
    }


def _check_secret(ledger: Ledger, authority: str, file: str) -> None:
    if len(ledger.authorities) > 1:
        raise Failure("a change of secret is unfinished; run torsion.cluster.rotate_secrets again")
    if ledger.authorities and ledger.authorities[0].tls != authority:
        raise Failure(
            f"the head was installed with another secret; restore {file} or pbs_secret, or give"
            " all hosts a new one with torsion.cluster.rotate_secrets"
        )


def _known_name(typed: str, ledger: Ledger, site: Site) -> str:
    names = {name.lower(): name for name in ledger.removals}
    for name, member in ledger.hosts.items():
        names |= {each.lower(): name for each in (name, *member.aliases)}
    if typed.lower() not in names:
        advice = did_you_mean(typed, names) or f"; its hosts are {listed(ledger.hosts)}"
        raise Failure(f"torsion_nodes names {typed}, which the cluster does not have{advice}")
    if any(names[typed.lower()] == head.name for head in site.servers):
        which = "a" if site.replicated else "the"
        raise Failure(f"{typed} is {which} head; to run no jobs there, take it out of pbs_nodes")
    return names[typed.lower()]
