"""The changes that one request makes to the settings, which take effect together or not at all."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from torsion.formats.torque import attribute_edits
from torsion.formats.torque.attribute_edits import Values
from torsion.formats.torque.qmgr_language import ATTRIBUTES
from torsion.model.cluster.attributes import BY_RESOURCE
from torsion.model.cluster.audit import EXISTENCE, Edits
from torsion.model.cluster.node import Node
from torsion.model.cluster.object_kinds import OBJECT_KINDS
from torsion.model.cluster.settings import Queue
from torsion.model.errors import Code, Refused, did_you_mean
from torsion.model.resources import resource_names, site_values
from torsion.protocol.client.replies import Done
from torsion.protocol.client.requests import QmgrCommand, QmgrObject
from torsion.protocol.mom import RequestHeartbeat
from torsion.protocol.store.tables import Counter
from torsion.server.core.access import Requestor, Role, find_node, find_queue, is_this_server
from torsion.server.core.config import audit, scheduling_settings
from torsion.server.core.config.sharing_checks import check_sharing
from torsion.server.core.config.site_resources import check_definition, entries_for, jobs_using
from torsion.server.core.state import NEXT_JOB, ServerState
from torsion.server.core.submit.resource_checks import require_defined_defaults, site_resources

Key = tuple[QmgrObject, str]
SERVER: Key = QmgrObject.SERVER, ""
_MARKS = "letters, digits, -, _ and ."
_LOG_CATEGORIES = {QmgrObject.QUEUE: "Que", QmgrObject.NODE: "node"}
_NAMES = {
    QmgrObject.QUEUE: (
        r"[A-Za-z][\w.-]{0,63}",
        f"start with a letter and have at most 64 {_MARKS}",
    ),
    QmgrObject.NODE: (
        r"[A-Za-z0-9][\w.-]{0,252}",
        f"start with a letter or digit and have only {_MARKS}",
    ),
    **{QmgrObject(n): (kind.name_pattern, kind.name_advice) for n, kind in OBJECT_KINDS.items()},
}


class QmgrTransaction:
    """Holds a draft of each object that one request changes, or None if it deletes the object."""

    def __init__(self, state: ServerState, requestor: Requestor, declared: bool = False) -> None:
        self._state = state
        self._declared = declared
        self._requestor = requestor
        self._drafts: dict[Key, Values | None] = {}
        self._lines: list[str] = []
        self.warnings: list[str] = []

    def stored(self, key: Key) -> Values | None:
        state, (target, name) = self._state, key
        if target is QmgrObject.SERVER:
            return state.settings.values
        if target in OBJECT_KINDS:
            return state.settings.named(target).get(name)
        if target is QmgrObject.QUEUE:
            return state.queues[name].values if name in state.queues else None
        return attribute_edits.node_values(state.nodes[name]) if name in state.nodes else None

    def draft(self, key: Key) -> Values | None:
        if key not in self._drafts and (stored := self.stored(key)) is not None:
            self._drafts[key] = dict(stored)
        return self._drafts.get(key)

    def apply(self, command: QmgrCommand, lenient: bool = False) -> None:
        """With `lenient`, creating what exists is no error."""
        structural = command.verb in ("create", "delete")
        if structural and command.target is QmgrObject.SERVER:
            raise Refused(Code.INVALID_REQUEST, f"the server cannot be {command.verb}d")
        action = f"{command.verb} {command.target}"
        self._requestor.require(Role.MANAGER if structural else Role.OPERATOR, action)
        with naming(command.source):
            for key in self._keys(command):
                if command.verb == "delete":
                    self.delete(key)
                    continue
                if command.verb == "create":
                    self._create(key, lenient)
                self._assign(key, command)

    def delete(self, key: Key) -> None:
        target, name = key
        if count := self.jobs_in(key):
            code = Code.QUEUE_BUSY if target is QmgrObject.QUEUE else Code.INVALID_REQUEST
            raise Refused(code, f"{target} {name} has {count} unfinished jobs; wait, or qdel them")
        self._drafts[key] = None
        if target is QmgrObject.QUEUE:
            for node in self._state.nodes.values():
                if node.rules.get("queue") == name:
                    (self.draft((QmgrObject.NODE, node.name)) or {}).pop("queue", None)
        if target is QmgrObject.RESOURCE and name.lower() not in resource_names.RESERVED:
            for holder in self._holders():  # As in OpenPBS, its values go with it.
                values = self.draft(holder) or {}
                for entry in entries_for(values, name):
                    del values[entry]

    def _holders(self) -> Iterator[Key]:
        """The objects that may have a value for one of the site's resources."""
        yield SERVER
        yield from ((QmgrObject.QUEUE, name) for name in self._state.queues)
        nodes = self._state.nodes.values()
        yield from ((QmgrObject.NODE, node.name) for node in nodes if node.resources)

    def jobs_in(self, key: Key) -> int:
        target, name = key
        state = self._state
        if target in OBJECT_KINDS:
            return jobs_using(state, name) if target is QmgrObject.RESOURCE else 0
        if target is QmgrObject.QUEUE:
            return len(state.index.in_queue[name]) + state.index.packed_in_queue[name]
        return len(state.load(name).parts)

    def _keys(self, command: QmgrCommand) -> Iterator[Key]:
        state, target = self._state, command.target
        if target is QmgrObject.SERVER:
            yield SERVER
            return
        tables: dict[str, Collection[str]] = {"queue": state.queues, "node": state.nodes}
        known = tables.get(target, state.settings.named(target))
        for typed in command.names:
            name = typed.partition("@")[0]
            if not name and command.verb != "create":
                yield from ((target, each) for each in known)
            elif command.verb == "create" or self.draft((target, name)) is not None:
                yield target, name
            elif target is QmgrObject.NODE:
                yield target, find_node(state, name).name
            elif target in OBJECT_KINDS:
                advice = did_you_mean(name, known) or f"; first `create {target} {name}`"
                raise Refused(Code.INVALID_REQUEST, f"there is no {target} {name[:80]}{advice}")
            else:
                find_queue(state, name)
                raise Refused(Code.UNKNOWN_QUEUE, f"queue {name} was just deleted")

    def _create(self, key: Key, lenient: bool) -> None:
        target, name = key
        pattern, form = _NAMES[target]
        if not re.fullmatch(pattern, name, re.ASCII):
            detail = f"'{name[:80]}': a {target}'s name must {form}"
            raise Refused(Code.BAD_VALUE, detail)
        if self.draft(key) is None:
            self._drafts[key] = {}
        elif not lenient:
            advice = f"use `set {target} {name}` to change it"
            if target in OBJECT_KINDS:
                raise Refused(Code.INVALID_REQUEST, f"{target} {name} exists; {advice}")
            code = Code.QUEUE_EXISTS if target is QmgrObject.QUEUE else Code.NODE_EXISTS
            raise Refused(code, advice)

    def _assign(self, key: Key, command: QmgrCommand) -> None:
        values = self.draft(key)
        if values is None:
            return
        for assignment in command.assignments:
            attribute, entry = attribute_edits.resolve(key[0], assignment.attribute)
            if attribute.managers_only:
                self._requestor.require(Role.MANAGER, f"changing {attribute.name}")
            if entry == "state" and assignment.value not in ("", "free", "offline"):
                self.warnings.append(
                    "only the states offline and free can be set; nodes report the rest"
                )
            attribute_edits.assign(values, attribute, entry, assignment)
        if key[0] is QmgrObject.NODE and any(
            a.attribute.lower() == "state" for a in command.assignments
        ):
            self._require_may_serve(key[1], values)

    def _require_may_serve(self, name: str, values: Values) -> None:
        node = attribute_edits.with_node_values(Node(name), values)
        if node.unenforced_limits and "offline" not in values.get("state", ""):
            limit = node.unenforced_limits[0]
            fix = f"{ATTRIBUTES[QmgrObject.NODE][limit].instead}, and `unset node {name} {limit}`"
            raise Refused(Code.BAD_VALUE, f"the {limit} of {name} is not enforced; first {fix}")

    def save(self) -> Done:
        state, settings = self._state, self._state.settings
        self._save_next_job_number()
        new_nodes = any(
            t is QmgrObject.NODE and name not in state.nodes for t, name in self._drafts
        )
        redefined = any(
            key[0] is QmgrObject.RESOURCE and values != self.stored(key)
            for key, values in self._drafts.items()
        )
        for holder in self._holders() if redefined else ():
            self.draft(holder)
        before = {key: self.stored(key) for key in self._drafts}
        self._store_objects()
        self._apply_definitions(before)
        for key, values in self._drafts.items():
            self._store(key, values)
            self._report(key, before[key], self.stored(key))
        if new_nodes:
            state.sort_nodes()
        self._check_default_queue()
        self.warnings += check_sharing(state, settings)
        for key, values in self._drafts.items():
            if values is not None:
                self._check(key, values)
        every = SERVER in self._drafts
        for name in state.nodes if every else [n for t, n in self._drafts if t is QmgrObject.NODE]:
            node = state.nodes.get(name)
            if node and node.aliases != state.hosts.aliases(name):
                state.put(replace(node, aliases=state.hosts.aliases(name)))
        self.warnings += scheduling_settings.on_configured(state, self._drafts)
        return Done(tuple(self._lines), tuple(dict.fromkeys(self.warnings)))

    def _save_next_job_number(self) -> None:
        wanted = (self._drafts.get(SERVER) or {}).pop(NEXT_JOB, None)
        current = self._state.next_job_number
        if wanted is not None and int(wanted) > current:
            self._state.put(Counter(NEXT_JOB, int(wanted)))
            self._note(SERVER, f"{NEXT_JOB} = {wanted} (was {current})")
        elif wanted is not None and int(wanted) < current and not self._declared:
            self.warnings.append(f"{NEXT_JOB} stays {current}: job numbers are never used twice")

    def _store_objects(self) -> None:
        """Stores them in one step, since one row holds them all."""
        drafts = {key: values for key, values in self._drafts.items() if key[0] in OBJECT_KINDS}
        if all(values == self.stored(key) for key, values in drafts.items()):
            return
        settings = self._state.settings
        objects = {kind: dict(named) for kind, named in settings.objects.items()}
        for (target, name), values in drafts.items():
            if values is None:
                objects.get(target, {}).pop(name, None)
            else:
                objects.setdefault(target.value, {})[name] = values
        self._state.put(replace(settings, objects={k: v for k, v in objects.items() if v}))

    def _apply_definitions(self, before: dict[Key, Values | None]) -> None:
        state = self._state
        for (target, name), values in self._drafts.items():
            if target is QmgrObject.RESOURCE and values is not None:
                warning = check_definition(state, name, before[target, name], values)
                self.warnings += filter(None, [warning])
        for key, values in self._drafts.items():
            if values:
                with naming(" ".join(key).strip()):
                    of_node = key[0] is QmgrObject.NODE
                    normal = site_values.normalized(state.settings.resources, values, of_node)
                # The objects' row holds the draft itself, so it is changed in place.
                if normal != values:
                    values.clear()
                    values.update(normal)

    def _store(self, key: Key, values: Values | None) -> None:
        state, (target, name) = self._state, key
        if target is QmgrObject.NODE and values is not None:
            self._store_node(name, values)
            return
        if values == self.stored(key):
            return
        if target is QmgrObject.SERVER:
            state.put(replace(state.settings, values=values or {}))
        elif values is None:
            state.drop(state.queues[name] if target is QmgrObject.QUEUE else state.nodes[name])
        else:
            last = max((queue.position for queue in state.queues.values()), default=0)
            queue = state.queues.get(name) or Queue(name=name, position=last + 1)
            state.put(replace(queue, values=values, modified_at=state.now))

    def _store_node(self, name: str, values: Values) -> None:
        state = self._state
        node = attribute_edits.with_node_values(state.nodes.get(name) or Node(name), values)
        node = replace(node, stock=site_values.stock_of(state.settings.resources, node))
        if node != state.nodes.get(name):
            state.put(node)
            state.order(name, RequestHeartbeat())

    def _report(self, key: Key, old: Values | None, new: Values | None) -> None:
        changes = {}
        if (old is None) != (new is None):
            changes[EXISTENCE] = "deleted" if new is None else "created"
        if new is not None:
            changes.update(attribute_edits.differences(old or {}, new))
        if changes:
            audit.record(self._state, self._requestor, Edits(*key), changes, self._declared)
        for entry, text in changes.items():
            self._note(key, text)
            if entry == EXISTENCE:
                continue
            attribute, _ = attribute_edits.resolve(key[0], entry)
            if not (attribute.effective or attribute.instead) and entry not in (old or {}):
                self.warnings.append(
                    f"{key[0]} attribute {attribute.name} is kept, but has no effect"
                )

    def _note(self, key: Key, text: str) -> None:
        target, name = key
        self._lines.append(f"{target} {name}: {text}" if name else f"{target}: {text}")
        category = _LOG_CATEGORIES.get(target, "Svr")
        self._state.log(category, name or "PBS_Server", f"{text} at request of {self._requestor}")

    def _check_default_queue(self) -> None:
        state = self._state
        name = state.settings.text("default_queue")
        if name not in state.queues and (QmgrObject.QUEUE, name) in self._drafts:
            values = {k: v for k, v in state.settings.values.items() if k != "default_queue"}
            state.put(replace(state.settings, values=values))
            self.warnings.append(f"{name} was the default queue; set default_queue to another")
        elif name:
            with naming("default_queue"):
                find_queue(state, name)

    def _check(self, key: Key, values: Values) -> None:
        """Makes the checks that are possible only once the whole request has been applied."""
        state, (target, name) = self._state, key
        if target is QmgrObject.QUEUE:
            queue = state.queues[name]
            if queue.flag("enabled") and not queue.text("queue_type"):
                detail = f"first `set queue {name} queue_type = Execution`, or Route"
                raise Refused(Code.QUEUE_INCOMPLETE, detail)
            if queue.routes and state.index.assigned[name]["nodect"]:
                raise Refused(Code.QUEUE_BUSY, f"jobs are running in {name}, so it cannot route")
            self.warnings += (
                f"queue {name}: {each} is on another server, and no job will be routed there"
                for each in queue.items("route_destinations")
                if not is_this_server(state, each.partition("@")[2])
            )
        if target is QmgrObject.NODE:
            if "queue" in values:
                with naming(f"node {name}"):
                    find_queue(state, values["queue"])
            return
        require_defined_defaults(state, values)
        for entry in values:
            attribute, _, resource = entry.partition(".")
            described = ATTRIBUTES[target][attribute]
            if (
                described.kind in BY_RESOURCE
                and described.effective
                and attribute != "default_chunk"
            ):
                known = resource_names.KNOWN | site_resources(state)
                if resource not in known:
                    detail = f"{entry}: there is no resource '{resource}'"
                    advice = (
                        did_you_mean(resource, known) or f"; first `create resource {resource}`"
                    )
                    raise Refused(Code.UNKNOWN_RESOURCE, detail + advice)


@contextmanager
def naming(source: str) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise Refused(
            refusal.code, f"{source}: {refusal.detail}" if source else refusal.detail
        ) from None
