"""The controller's side of `torsion doctor`: gathers facts over SSH from every host."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from torsion.admin.controller.remote.inventory import load_fleet
from torsion.admin.controller.remote.running import HostResult, run_everywhere
from torsion.admin.controller.remote.targets import SshTarget
from torsion.admin.host.doctor.facts import ClusterFacts, Facts, InventoryHosts
from torsion.admin.host.doctor.findings import RUN_SITE
from torsion.admin.layout import Layout

_PATIENCE_SECONDS = 60
_NOT_FOUND = 127
# The server's host and two more list the nodes. If all did, the work would grow as the square.
_LISTING_NODES = 3


def gather_from_inventory(sources: Sequence[str], become_password: str) -> ClusterFacts:
    fleet = load_fleet(sources, become_password)
    heads = {head.name for head in fleet.site.servers}
    targets = sorted(fleet.targets, key=lambda target: target.name not in heads)
    listing = {target.name for target in targets[:_LISTING_NODES]}

    def ask(some: Sequence[SshTarget]) -> dict[str, HostResult]:
        def command(target: SshTarget) -> str:
            extent = "all" if target.name in listing else "host"
            return f'PATH="{Layout().commands}:$PATH"; exec torsion doctor --facts {extent}'

        return {each.host: each for each in run_everywhere(some, command, _PATIENCE_SECONDS)}

    outcomes = ask(targets)
    unprivileged = {name: each.error for name, each in outcomes.items() if each.become_failed}
    outcomes |= ask([replace(t, become=None) for t in targets if t.name in unprivileged])
    hosts, unreachable = [], {}
    for target in targets:
        found = _facts(outcomes[target.name])
        if isinstance(found, Facts):
            hosts.append(found)
        else:
            unreachable[target.name] = found
    inventory = InventoryHosts(
        addresses={host.name: host.address for host in fleet.site.hosts},
        heads=tuple(head.name for head in fleet.site.servers),
        nodes=tuple(node.name for node in fleet.site.nodes),
        clients=fleet.clients,
    )
    return ClusterFacts(tuple(hosts), inventory, unreachable, unprivileged)


def _facts(outcome: HostResult) -> Facts | tuple[str, str]:
    """Returns a host's facts, or else why there are none and the fix."""
    if outcome.error:
        return outcome.error, outcome.fix
    if outcome.status == _NOT_FOUND:
        return "Torsion is not installed", RUN_SITE
    try:
        # A login script may have printed something first.
        facts = msgspec.json.decode(outcome.stdout.strip().rpartition("\n")[2], type=Facts)
    except msgspec.DecodeError as error:
        message = outcome.stderr.strip().rpartition("\n")[2] or str(error)
        return f"`torsion doctor` fails there: {message[:200]}", RUN_SITE
    if facts.misconfigured:
        return msgspec.structs.replace(facts, host=outcome.host)
    if facts.host != outcome.host:
        cause = f"the machine at its address is set up as {facts.host}"
        return cause, f"correct ansible_host or, if its disk was cloned, {RUN_SITE}"
    return facts
