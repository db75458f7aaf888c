"""Checks that a cluster with three heads would survive the loss of any one."""

from collections.abc import Iterator

from torsion.admin.host.doctor.facts import ClusterFacts
from torsion.admin.host.doctor.findings import RUN_SITE, Finding, fault, ok, start
from torsion.bus.probe import ReplicationStatus
from torsion.model.errors import listed

_LOGS = "if this lasts, see `journalctl -u torsion-redis -u torsion-sentinel` there"


def failover(cluster: ClusterFacts) -> list[Finding]:
    views = [facts.standings for facts in cluster.hosts if facts.standings]
    findings = [*_reach(cluster), *_credentials(cluster), *_accounting(cluster)]
    if not views:
        return findings
    # A head that is cut off sees the least.
    view = max(views, key=lambda seen: sum(bool(each.role) for each in seen.values()))
    primaries = [head for head, each in view.items() if each.role == "master"]
    findings += list(_stores(view)) or _parts(cluster, view, primaries)
    if findings:
        return findings
    others = " and ".join(head for head in view if head not in primaries)
    return [ok(f"has the primary Redis; {others} follow it, and three Sentinels watch", *primaries)]


def _stores(view: dict[str, ReplicationStatus]) -> Iterator[Finding]:
    if needed := [head for head, each in view.items() if each.needed]:
        text = "may hold jobs that the other heads lack, so the cluster waits for it"
        yield fault(text, "bring it back; if it is gone, see `torsion heads force`", *needed)
    if diverged := [head for head, each in view.items() if each.diverged]:
        text = "its store and another head's each have jobs that the other lacks"
        yield fault(text, "choose one with `torsion heads force --keep HEAD`", *diverged)


def _parts(
    cluster: ClusterFacts, view: dict[str, ReplicationStatus], primaries: list[str]
) -> Iterator[Finding]:
    if len(primaries) > 1:
        yield fault("each takes its Redis for the primary", f"wait; {_LOGS}", *primaries)
    elif not primaries and any(each.role for each in view.values()):
        yield fault("no Redis is the primary", "bring back a second head, with its Sentinel")
    for head, each in view.items():
        if not (each.role or each.watches):
            text = "neither Redis nor Sentinel answers, so no further head may fail"
            yield fault(text, f"bring it back; if it has a new disk, {RUN_SITE}", head)
            continue
        if not each.role:
            text = "Redis does not answer, so no further head may fail"
            yield fault(text, start(cluster, "torsion-redis"), head)
        elif each.role != "master" and len(primaries) == 1 and each.follows != primaries[0]:
            text = f"Redis does not follow the primary on {primaries[0]}"
            yield fault(text, f"wait while it copies the store; {_LOGS}", head)
        if not each.watches:
            text = "Sentinel does not answer, so a failover may not happen"
            yield fault(text, start(cluster, "torsion-sentinel"), head)
        elif len(primaries) == 1 and each.watches != primaries[0]:
            yield fault(f"Sentinel takes {each.watches} for the primary", f"wait; {_LOGS}", head)
        elif each.known < len(view) - 1:
            fix = "open pbs_redis_port and the next port between the heads"
            yield fault("Sentinel has not heard of every other head", fix, head)


def _reach(cluster: ClusterFacts) -> Iterator[Finding]:
    probed = [facts for facts in cluster.configured if facts.redis]
    for head in cluster.server_hosts:
        cut_off = [facts for facts in probed if head in facts.silent_heads]
        # A host that reaches no head is reported by the check `redis`.
        hosts = [f.host for f in cut_off if len(f.silent_heads) < len(cluster.server_hosts)]
        if hosts and len(cut_off) < len(probed):
            text = f"cannot reach Redis on {head}, though other hosts can"
            yield fault(text, f"open the port to {head}, which may become the primary", *hosts)
        elif hosts and not any(facts.standings for facts in cluster.hosts):
            fix = "run `torsion doctor` as root on another head"
            yield fault("Redis does not answer, so no further head may fail", fix, head)


def _credentials(cluster: ClusterFacts) -> Iterator[Finding]:
    admitted = {f.host: set(f.credentials) for f in cluster.hosts if f.credentials is not None}
    if admitted and (odd := set.union(*admitted.values()) - set.intersection(*admitted.values())):
        yield fault(f"only some of the heads admit {listed(sorted(odd))}", RUN_SITE)


def _accounting(cluster: ClusterFacts) -> Iterator[Finding]:
    if hosts := [facts.host for facts in cluster.hosts if facts.accounting_gap]:
        yield fault(
            "fell far behind or lost files, so its accounting may lack records", RUN_SITE, *hosts
        )
