"""Checks each daemon that a job passes through, and skips what an earlier fault explains."""

from collections.abc import Iterator

from torsion.admin.host.doctor.facts import ClusterFacts, DaemonProcess, Facts
from torsion.admin.host.doctor.findings import (
    RUN_SITE,
    Finding,
    counted,
    fault,
    local_up,
    ok,
    qmgr,
    reinstall,
    restart,
    start,
    warning,
)
from torsion.bus.probe import NO_CONTACT, Stage
from torsion.formats.reasons import words
from torsion.model.cluster.node import Node
from torsion.model.errors import Code
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import because
from torsion.model.units import format_duration

SHUT_OUT = (Code.BAD_HOST, Code.UNAUTHORIZED)


def ssh(cluster: ClusterFacts) -> Iterator[Finding]:
    for host, (cause, fix) in cluster.unreachable.items():
        row = (cluster.nodes or {}).get(host)
        expected = row and row.node.offline and host not in cluster.submit_hosts
        yield (warning if expected else fault)(cause, fix, host)
    for host, cause in cluster.unprivileged.items():
        fix = "give sudo's password with -K, or set ansible_become_password"
        yield warning(f"checked without root, since {cause}", fix, host)
    for facts in cluster.hosts:
        if facts.host not in cluster.unprivileged:
            yield ok("reached", facts.host)


def trqauthd(cluster: ClusterFacts) -> Iterator[Finding]:
    for facts in cluster.hosts:
        if facts.misconfigured:
            cause, _, fix = facts.misconfigured.rpartition("; ")
            yield fault(cause, fix, facts.host)
        elif facts.libtorque_error and not facts.authd_error:
            text = f"{facts.libtorque_error}, so programs that use libtorque cannot connect"
            fix = "run `systemctl restart trqauthd.socket` there; if it fails, its status says why"
            yield warning(text, fix, facts.host)
        elif not facts.authd_error:
            yield ok(f"listens on {facts.socket}", facts.host)
        elif "is not running" in facts.authd_error:
            yield fault(facts.authd_error, start(cluster, "trqauthd"), facts.host)
        elif "has no account" in facts.authd_error:
            yield fault(facts.authd_error, "add the account, or fix the name service", facts.host)
        else:
            yield fault(facts.authd_error, restart(cluster, "trqauthd"), facts.host)


def redis(cluster: ClusterFacts) -> Iterator[Finding]:
    probed = [(facts, facts.redis) for facts in cluster.configured if facts.redis]
    at_home = [seen.stage in NO_CONTACT for facts, seen in probed if facts.serves]
    down_at_home = bool(at_home) and all(at_home)
    up_for_some = any(seen.stage not in (*NO_CONTACT, Stage.AUTHORITY) for _, seen in probed)
    head = cluster.server_hosts
    head_is_lost = all(host in cluster.unreachable for host in head) and not up_for_some
    for facts, seen in probed:
        where = f"Redis at {facts.redis_at}"
        if seen.stage in NO_CONTACT and not facts.serves and (down_at_home or head_is_lost):
            continue
        if seen.stage in NO_CONTACT and up_for_some and not facts.serves:
            text = f"cannot reach {where} ({seen.error or 'refused'}), though other hosts can"
            yield fault(text, "check this host's network, and open the port to it", facts.host)
        elif seen.stage is Stage.REFUSED:
            yield fault(f"{where} is not running", start(cluster, "torsion-redis"), *head)
        elif seen.stage is Stage.NETWORK:
            fix = f"see that {head[0]} is up and has that address, and that the port is open"
            yield fault(f"cannot reach {where}: {seen.error}", fix, facts.host)
        elif seen.stage is Stage.HANDSHAKE:
            text = f"{where} takes a connection and does not greet: {seen.error}"
            yield fault(text, restart(cluster, "torsion-redis"), *head)
        elif seen.stage is Stage.LOGIN and "rejects the credential" in seen.error:
            yield fault(f"{where} rejects this host's credential", reinstall(cluster), facts.host)
        elif seen.stage is Stage.LOGIN:
            fix = "wait if it is loading its data; otherwise " + restart(cluster, "torsion-redis")
            yield fault(seen.error, fix, *head)
        elif facts.redis_error:
            cause = facts.redis_error.partition(";")[0]
            stale = seen.stage is Stage.ADMITTED  # the credential on disk works
            fix = restart(cluster, "trqauthd") if stale else reinstall(cluster)
            yield fault(f"Redis answers, but trqauthd says: {cause}", fix, facts.host)
        elif seen.stage in (Stage.GREETED, Stage.ADMITTED):
            yield ok(f"{where} answers", facts.host)


def server(cluster: ClusterFacts) -> Iterator[Finding]:
    if stopped := _stopped(cluster, "pbs_server"):
        yield from (_not_running(cluster, process) for process in stopped)
        return
    head = cluster.server_hosts
    running = any(p.daemon == "pbs_server" for facts in cluster.hosts for p in facts.processes)
    for facts in cluster.configured:
        absent = "is not running" in facts.server_error
        if facts.server_error.startswith("no pbs_server"):
            fix = "fix what the check `failover` finds, and see that pbs_server runs on the heads"
            yield fault(facts.server_error.partition(";")[0], fix)
        elif absent and running:
            fix = f"it may still be loading; if this lasts, see {facts.home}/server_logs"
            yield fault("pbs_server has started, but does not listen on Redis", fix, *head)
        elif absent:
            yield fault("pbs_server is not running", start(cluster, "pbs_server"), *head)
        elif facts.server_error:
            yield fault("pbs_server does not answer", restart(cluster, "pbs_server"), *head)
        elif facts.refusal and facts.refusal.code not in SHUT_OUT:
            text = f"pbs_server refuses: {facts.refusal.detail or facts.refusal.code.text}"
            yield fault(text, reinstall(cluster), facts.host)
        elif facts.refusal and not cluster.description:
            yield ok("pbs_server answers, with a refusal (see acls)", *head)
        elif (found := facts.description) and found.version != facts.version:
            text = f"has Torsion {facts.version}, and pbs_server is {found.version}"
            yield warning(text, RUN_SITE, facts.host)
        elif found:
            yield ok(f"pbs_server {found.version} answers", found.host)


def scheduler(cluster: ClusterFacts) -> Iterator[Finding]:
    stopped = _stopped(cluster, "pbs_sched")
    yield from (_not_running(cluster, process) for process in stopped)
    if not (description := cluster.description):
        return
    host, scheduling = description.host, description.settings.flag("scheduling")
    if not (stopped or description.scheduler_running):
        running = any(p.daemon == "pbs_sched" for facts in cluster.hosts for p in facts.processes)
        fix = (restart if running else start)(cluster, "pbs_sched")
        yield fault("the server does not hear from pbs_sched, so no job starts", fix, host)
    if not scheduling:
        fix = f"run {qmgr('set server scheduling = True')}"
        yield fault("scheduling is off, so no job starts", fix)
    if scheduling and description.scheduler_running and not stopped:
        yield ok("pbs_sched runs, and scheduling is on", host)


def nodes(cluster: ClusterFacts) -> Iterator[Finding]:
    if cluster.nodes is None:
        return
    known = [row.node for row in cluster.nodes.values()]
    stopped = {process.host: process for process in _stopped(cluster, "pbs_mom")}
    cut_off = {*cluster.unreachable, *(facts.host for facts in cluster.hosts if _is_cut_off(facts))}
    serving = []
    for node in known:
        if node.offline:
            text = f"offline{node.note and ': ' + node.note}"
            yield warning(text, "`pbsnodes -c NODE` returns it to service", node.name)
        elif node.name in stopped:
            yield _not_running(cluster, stopped[node.name])
        elif node.down and node.name in cut_off:
            yield warning("down, as a line above explains", "fix that first", node.name)
        elif not node.in_service:
            yield _out_of_service(cluster, node)
        else:
            serving.append(node)
            if node.usable_gpus < node.gpus:
                found = node.hardware.gpus
                text = f"has gpus={node.gpus}, but pbs_mom finds {found}, and jobs get no more"
                yield warning(text, "check the GPUs' driver, or lower pbs_gpus", node.name)
    declared = cluster.inventory.nodes if cluster.inventory else ()
    if missing := [name for name in declared if name not in cluster.nodes]:
        yield fault("in the inventory, but unknown to the server", RUN_SITE, *missing)
    elif not known:
        yield fault("the server has no nodes", f"put hosts in pbs_nodes, and {RUN_SITE}")
    elif all(node.offline for node in known):
        yield fault("every node is offline, so no job starts", "run `pbsnodes -c NODE`")
    yield from _maintenance(cluster, {node.name for node in serving})
    if serving:
        slots = counted(sum(node.np for node in serving), "slot")
        yield ok(f"{len(serving)} of {counted(len(known), 'node')} in service, with {slots}")


def _maintenance(cluster: ClusterFacts, serving: set[str]) -> Iterator[Finding]:
    """Reports reservations that have begun and admit nobody."""
    if not (description := cluster.description):
        return
    for each in description.reservations:
        closed = serving.intersection(each.nodes)
        admits = each.users or each.groups or each.accounts or each.queues
        if admits or not closed or each.start > description.now:
            continue
        until = (
            f"for another {format_duration(each.end - description.now)}" if each.end else "for ever"
        )
        text = f"reservation {each.name} admits no job, {until}"
        fix = f"once the work is done, run `releaseres {each.name}`"
        stops_all = closed == serving and not each.end
        yield (fault if stops_all else warning)(text, fix, *sorted(closed))


def _out_of_service(cluster: ClusterFacts, node: Node) -> Finding:
    reason = (node.down_reason if node.down else node.fault) or because(ReasonKind.NEVER_REPORTED)
    cause, way_out = words(reason)
    if node.down and cluster.local_dir:
        way_out = local_up(cluster)
    return fault(cause, way_out or "see `momctl -d 1 -h NODE`", node.name)


def _is_cut_off(facts: Facts) -> bool:
    return not facts.redis or facts.redis.stage not in (Stage.GREETED, Stage.ADMITTED)


def _stopped(cluster: ClusterFacts, daemon: str) -> list[DaemonProcess]:
    processes = (process for facts in cluster.hosts for process in facts.processes)
    return [each for each in processes if each.daemon == daemon and (each.frozen or not each.pid)]


def _not_running(cluster: ClusterFacts, process: DaemonProcess) -> Finding:
    if process.frozen:
        text = f"{process.daemon} was stopped by a signal"
        return fault(text, f"run `kill -CONT {process.pid}` there", process.host)
    return fault(f"{process.daemon} is not running", start(cluster, process.daemon), process.host)
