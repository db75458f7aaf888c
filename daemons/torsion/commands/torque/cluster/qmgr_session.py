"""Runs qmgr's commands, for a script and for the prompt alike."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from torsion.commands.framework.definition import Arguments
from torsion.commands.framework.threads import thread_of
from torsion.commands.torque.cluster.paging import ServerCall, node_pages, stream
from torsion.commands.torque.cluster.qmgr_help import help_on
from torsion.commands.torque.cluster.server_info import check_server, describe, queue_named
from torsion.formats.torque.listings import qmgr
from torsion.formats.torque.listings.documents import Attributes
from torsion.formats.torque.listings.nodes import node_attributes
from torsion.formats.torque.listings.queues import queue_attributes, server_attributes
from torsion.formats.torque.qmgr_language import (
    CHANGES,
    QmgrError,
    Statement,
    directive_of,
    parse_commands,
)
from torsion.formats.torque.submission.choices import unlikely_meaning
from torsion.model.cluster.object_kinds import OBJECT_KINDS
from torsion.model.cluster.settings import SERVER_ATTRIBUTES, ServerSettings
from torsion.model.errors import Code, Refused, did_you_mean, listed
from torsion.model.text import one_line
from torsion.protocol.client.replies import Done
from torsion.protocol.client.requests import Configure, QmgrObject

GREETING = "Max open servers: 1\n"
MODES = ("-a", "-e", "-n", "-z")
FAILED = 2
_BAD_SYNTAX = 1
_Value = TypeVar("_Value")


@dataclass
class QmgrSession:
    call: ServerCall
    uid: int
    stop_at_error: bool = False
    echo: bool = False
    syntax_only: bool = False
    quiet: bool = False
    status: int = 0
    ended: bool = False
    active: dict[QmgrObject, tuple[str, ...]] = field(default_factory=dict)

    @staticmethod
    def with_modes(call: ServerCall, uid: int, flags: Arguments | list[str]) -> "QmgrSession":
        stop_at_error, echo, syntax_only, quiet = (flag in flags for flag in MODES)
        return QmgrSession(call, uid, stop_at_error, echo, syntax_only, quiet)

    async def run(self, text: bytes, source: str = "") -> None:
        """With a `source`, each error names its line."""
        statements = parse_commands(text, source or "the command")
        # Parsing runs in a thread, since a command may be megabytes long.
        in_thread = partial(asyncio.get_running_loop().run_in_executor, thread_of(self.uid))
        while not self.ended and (statement := await in_thread(lambda: next(statements, None))):
            place = f" ({statement.source})" if source else ""
            if isinstance(statement, QmgrError):
                await self._fail(_explained(statement, place))
                self.status = _BAD_SYNTAX if self.stop_at_error else FAILED
            else:
                await self._execute(statement, place)

    async def _execute(self, statement: Statement, place: str) -> None:
        if self.echo:
            await self.call.out(f"{one_line(statement.text)}\n")
        verb, target = statement.verb, statement.target
        names = statement.names or self.active.get(target, ())
        if not names and target in OBJECT_KINDS and verb in ("list", "print"):
            names = ("@default",)
        if verb in ("quit", "exit"):
            self.ended = True
        elif verb == "help":
            await self.call.out(help_on(" ".join(statement.names)))
        elif self.syntax_only:
            return
        elif not names and target is not QmgrObject.SERVER:
            advice = f"name one, or write {target} @default for all{place}"
            await self._fail(f"No Active {target.title()}s, nothing done.\nqmgr: {advice}\n")
        else:
            try:
                await self._ask(statement, names)
            except Refused as refused:
                named = [] if target is QmgrObject.SERVER else [n.partition("@")[0] for n in names]
                await self._fail(
                    one_line(f"qmgr obj={','.join(named)} svr=default: {refused}{place}") + "\n"
                )

    async def _ask(self, statement: Statement, names: tuple[str, ...]) -> None:
        target = statement.target
        for server in {name if target is QmgrObject.SERVER else _host(name) for name in names}:
            try:
                await check_server(self.call, server.removeprefix("@"))
            except Refused as refused:
                if target is not QmgrObject.SERVER or statement.assignments:
                    raise
                # In `list server schedulng`, the word is as likely a misspelt attribute.
                meant = did_you_mean(server, SERVER_ATTRIBUTES)
                detail = f"{refused.detail}, and it has no such attribute{meant}"
                raise Refused(refused.code, detail) from None
        directive = replace(directive_of(statement, names), source="")
        wanted = () if "@default" in directive.names else directive.names
        if statement.verb in CHANGES:
            done = await self.call.ask(Configure((directive,)), Done)
            for warning in () if self.quiet else (*done.warnings, *_ambiguities(statement)):
                await self.call.err(f"qmgr: {one_line(warning)}\n")
        elif statement.verb == "active" and statement.names:
            self.active[target] = statement.names
        elif statement.verb == "active":
            await self.call.out(f"Active {target}s:\n" + "".join(f"{n}\n" for n in names))
        elif target is QmgrObject.NODE:
            await self._show_nodes(statement, wanted)
        else:
            await self._show_settings(statement, wanted)

    async def _show_settings(self, statement: Statement, names: tuple[str, ...]) -> None:
        server = await describe(self.call)
        if statement.target in OBJECT_KINDS:
            await stream(self.call, _objects(statement, statement.target, server.settings, names))
            return
        queues = [queue_named(server, name) for name in names] or server.queues
        pieces: list[str] = []
        whole = statement.verb == "print" and not statement.assignments
        if statement.target is QmgrObject.SERVER and whole:
            for kind in OBJECT_KINDS:
                pieces += _objects(statement, QmgrObject(kind), server.settings, ())
        if statement.target is QmgrObject.QUEUE or whole:
            pieces.append(qmgr.BANNERS[QmgrObject.QUEUE] if whole else "")
            for queue in queues:
                settings, every = queue.in_print_order(), queue_attributes(server, queue)
                pieces.append(_shown(statement, QmgrObject.QUEUE, queue.name, settings, every))
        if statement.target is QmgrObject.SERVER:
            settings, every = server.settings.in_print_order(), server_attributes(server)
            pieces.append(_shown(statement, QmgrObject.SERVER, server.server, settings, every))
        await stream(self.call, pieces)

    async def _show_nodes(self, statement: Statement, names: tuple[str, ...]) -> None:
        whole = statement.verb == "print" and not statement.assignments
        banner = qmgr.BANNERS[QmgrObject.NODE] if whole else ""
        async for page in node_pages(self.call, names):
            await stream(self.call, [banner])
            banner = ""
            pieces = (
                _shown(
                    statement,
                    QmgrObject.NODE,
                    row.node.name,
                    qmgr.node_settings(row.node),
                    node_attributes(row, self.call.zone),
                )
                for row in page.rows
            )
            await stream(self.call, pieces)

    async def _fail(self, message: str) -> None:
        self.status, self.ended = FAILED, self.stop_at_error
        if not self.quiet:
            await self.call.err(message)


def _ambiguities(statement: Statement) -> Iterator[str]:
    """Yields a warning for each value that is easily misread, as qsub does for `walltime=2:00`."""
    for each in statement.assignments:
        kind, _, resource = each.attribute.lower().partition(".")
        if kind.startswith("resources_") and (doubt := unlikely_meaning(resource, each.value)):
            yield f"{each.attribute} = {each.value} means {doubt}"


def _host(name: str) -> str:
    return name.partition("@")[2]


def _objects(
    statement: Statement, kind: QmgrObject, settings: ServerSettings, names: tuple[str, ...]
) -> list[str]:
    known = settings.named(kind)
    whole = statement.verb == "print" and not statement.assignments
    pieces = [qmgr.BANNERS[kind]] if whole and known else []
    for name in names or known:
        if name not in known:
            advice = did_you_mean(name, known) or f"; there are: {listed(known)}"
            raise Refused(Code.INVALID_REQUEST, f"there is no {kind} {name}{advice}")
        values = list(known[name].items())
        pieces.append(_shown(statement, kind, name, values, [*values]))
    return pieces


def _shown(
    statement: Statement, target: QmgrObject, name: str, settings: qmgr.Settings, every: Attributes
) -> str:
    """`print` shows what was set, and `list` what is reported too."""
    wanted = {assignment.attribute.lower() for assignment in statement.assignments}

    def chosen(pairs: Iterable[tuple[str, _Value]]) -> list[tuple[str, _Value]]:
        return [
            (key, value)
            for key, value in pairs
            if not wanted or wanted & {key.lower(), key.lower().partition(".")[0]}
        ]

    if statement.verb == "list":
        return qmgr.listing(target, name, chosen(every))
    if wanted:
        return qmgr.set_commands(target, name, chosen(settings))
    return qmgr.definition(target, name, settings)


def _explained(mistake: QmgrError, place: str) -> str:
    advice = f"qmgr: {mistake.advice}{place}\n"
    if mistake.headline.startswith("Illegal"):
        return f"qmgr: {mistake.headline}\nTry 'help' if you are having trouble.\n{advice}"
    # Every character keeps its column, so that the caret points at the right one.
    line = "".join(each if each.isprintable() else " " for each in mistake.line[:200])
    return f"qmgr: {mistake.headline}\n{line}\n{' ' * min(mistake.column, 200)}^\n{advice}"
