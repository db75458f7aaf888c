"""`torsion heads`: shows three heads' roles, moves the service off one, or goes on without one."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from torsion.bus.connection import RedisUnavailable
from torsion.bus.failover import discovery, promotion, roles
from torsion.bus.failover.operations import Heads
from torsion.bus.failover.promotion import Reports
from torsion.bus.store import position_keys
from torsion.commands.framework.definition import Arguments
from torsion.model.errors import Failure, listed
from torsion.runtime.settings import Misconfigured, Settings, default_path, load_settings

_MOVE_ATTEMPTS = 3

Verb = Callable[[Settings, Heads, Reports], Awaitable[int]]


def status(_arguments: Arguments) -> int:
    async def show(settings: Settings, heads: Heads, reports: Reports) -> int:
        leaders = await heads.leaders(reports)
        width = max(map(len, heads.names.values()))
        for address, name in heads.names.items():
            facts = [await _describe(heads, reports, address)]
            facts += ["pbs_server serves here"] * (leaders.server == name)
            facts += ["pbs_sched schedules here"] * (leaders.scheduler == name)
            print(f"{name:{width}}  {'; '.join(facts)}")
        if needed := await _needed(settings, heads, reports):
            print(
                f"The cluster waits for {listed(needed)}, since the heads that are up cannot prove"
                " that they have every job. If that is gone for good, see `torsion heads force`."
            )
        elif not leaders.server:
            print("No pbs_server is serving.")
        return 0 if leaders.server else 1

    return _run(show)


def move(arguments: Arguments) -> int:
    async def move_off(settings: Settings, heads: Heads, reports: Reports) -> int:
        name = arguments.operands[0] if arguments.operands else settings.host
        leaving = _address_of(heads, name)
        if heads.names[leaving] not in await heads.leaders(reports):
            if not promotion.working_primary(reports):
                raise Failure("no head is serving; see `torsion heads status`")
            print(f"{heads.names[leaving]} is only standing by, so there is nothing to move.")
            return 0
        began = time.monotonic()
        # A standby that is slow to take a role over leaves it to any head, and so to this one.
        for _ in range(_MOVE_ATTEMPTS):
            if not await heads.await_service(await heads.move_off(leaving, reports)):
                raise Failure("no pbs_server has taken over; see `torsion doctor`")
            reports = await roles.read_reports(heads.connections)
            if heads.names[leaving] not in (now := await heads.leaders(reports)):
                break
        else:
            raise Failure(f"no other head took over from {name}; see `torsion doctor`")
        print(
            f"After {time.monotonic() - began:.1f} s, {now.primary} has the primary Redis, and"
            f" pbs_server serves on {now.server}."
        )
        return 0

    return _run(move_off)


def force(arguments: Arguments) -> int:
    async def go_on(settings: Settings, heads: Heads, reports: Reports) -> int:
        if len(reports) < 2:
            raise Failure(
                "it takes two heads to serve; bring a second one back, or install it anew with"
                " site.yml, and then run this again"
            )
        if "--keep" in arguments:
            chosen = _address_of(heads, arguments.values("--keep")[-1])
            if chosen not in reports:
                raise Failure(f"Redis on {heads.names[chosen]} does not answer")
        elif promotion.can_serve(reports) and not await _needed(settings, heads, reports):
            raise Failure("the cluster waits for no head, so there is nothing to force")
        else:
            chosen = max(reports, key=lambda each: _recency(reports, each))
        if reports[chosen].position.empty:
            raise Failure(f"{heads.names[chosen]} has no store; restore a backup instead")
        await _say_what_may_be_lost(heads, reports, chosen)
        if "--yes" not in arguments:
            print("Nothing was changed. To go on, run this again with --yes.")
            return 1
        await heads.force(chosen, reports)
        if not await heads.await_service(chosen):
            raise Failure("the store was chosen, but no pbs_server serves; see `torsion doctor`")
        print(f"The cluster goes on from the store on {heads.names[chosen]}.")
        return 0

    return _run(go_on)


def _recency(reports: Reports, address: str) -> tuple[int, int]:
    return reports[address].position.epoch, reports[address].position.commit


async def _say_what_may_be_lost(heads: Heads, reports: Reports, chosen: str) -> None:
    print(f"The store on {heads.names[chosen]} {await _extent(heads, reports, chosen)}.")
    for address, name in heads.names.items():
        if address not in reports:
            print(f"Lost: every later job and change that only {name} has.")
        elif not reports[chosen].position.shares(p := reports[address].position, p.commit):
            first = p.last_shared(reports[chosen].position) + 1
            print(f"Lost: commits {first} to {p.commit} on {name}, whose store is set aside.")
    print(
        "As after a restore, job numbers jump ahead, tokens are revoked, and the unfinished jobs"
        " are held, since they may have run since. Jobs that the nodes still run go on."
    )


async def _describe(heads: Heads, reports: Reports, address: str) -> str:
    if not (report := reports.get(address)):
        return "Redis does not answer"
    role = "primary" if address == promotion.working_primary(reports) else "follows no other"
    if report.linked:
        role = f"replica of {heads.names.get(report.follows, report.follows)}"
    return f"{role}; its store {await _extent(heads, reports, address)}"


async def _extent(heads: Heads, reports: Reports, address: str) -> str:
    position = reports[address].position
    if position.empty or position.unnumbered:
        return "is empty" if position.empty else "was last written by an earlier release"
    at = time.localtime(await position_keys.last_commit_time(heads.connections[address]))
    return f"ends with commit {position.commit}, of {time.strftime('%Y-%m-%d %H:%M:%S', at)}"


async def _needed(settings: Settings, heads: Heads, reports: Reports) -> list[str]:
    needed = set(promotion.needed_heads(reports, settings.redis.addresses))
    for address in reports:
        needed |= await discovery.needed_heads(heads.connections[address], settings.redis)
    return [name for address, name in heads.names.items() if address in needed]


def _address_of(heads: Heads, name: str) -> str:
    for address, known in heads.names.items():
        if name.lower() in (known.lower(), known.lower().partition(".")[0], address):
            return address
    raise Failure(f"{name} is not a head; the heads are {listed(list(heads.names.values()))}")


def _run(verb: Verb) -> int:
    async def connect_and_run(settings: Settings) -> int:
        redis = settings.redis
        if not redis.replicated:
            raise Failure("this cluster has one head, and this command is for three")
        try:
            credential = settings.credential("peer")
        except Misconfigured:
            raise Failure(f"run this as root on {listed(settings.server_hosts)}") from None
        names = dict(zip(redis.addresses, settings.server_hosts, strict=True))
        async with roles.connect(redis, credential, redis.addresses) as connections:
            reports = await roles.read_reports(connections)
            heads = Heads(redis, names, connections)
            try:
                return await verb(settings, heads, reports)
            finally:
                await heads.send_clients_on()

    try:
        return asyncio.run(connect_and_run(load_settings(default_path())))
    except Misconfigured as error:
        raise Failure(str(error)) from None
    except RedisUnavailable as error:
        raise Failure(f"{error}; see `torsion heads status`, and try again") from None
