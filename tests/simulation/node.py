"""The real decisions of pbs_mom, on a model of a node's disk and its supervisors."""

from msgspec.structs import replace

from tests.simulation.world import Process, Service
from torsion.model.cluster.node import Hardware
from torsion.model.job.run import EndKind, ExitStatus, Obit, Usage
from torsion.model.reasons import because
from torsion.mom import events, state_machine
from torsion.protocol import supervisor as supervisor_protocol
from torsion.protocol.mom import HEARTBEAT_SECONDS, SILENCE_SECONDS, Heartbeat, PartReport

_UNFINISHED = "unfinished"  # a run record with no obit
_SOCKET_ONLY = "socket only"
_FULL = because("folder_full", path="/spool", free_bytes=0, needed_bytes=1)
_INTERRUPTED = Obit(EndKind.LOST, ExitStatus.LOST, because("run_interrupted"))


class Node:
    def __init__(self, cluster, name, slots, gpus):
        self.cluster, self.world, self.name = cluster, cluster.world, name
        self.hardware = Hardware(slots, 8 << 30, gpus)
        self.spool, self.epoch, self.disk = f"{name}-0", 0, {}
        self.unsynced_removals = {}
        self.supervisors = {}
        self._heard_at = 0.0
        self._faulty_until = self._cut_off_until = self._sick_until = -1.0
        self.mom = Service(self.world, lambda: Mom(self))

    @property
    def reachable(self):
        return self.world.now > self._cut_off_until

    @property
    def fault(self):
        return _FULL if self.world.now < self._sick_until else None

    def deliver(self, order):
        if self.reachable:
            self.world.send(self.mom.process, order)

    def note_fault(self, seconds=0):
        self._faulty_until = max(self._faulty_until, self.world.now + seconds)
        return self.world.now + seconds

    def faulty_since(self, moment):
        """Losing so many heartbeats in a row that it seemed to be down counts as a fault too."""
        return self._faulty_until >= moment or self.world.now - self._heard_at >= SILENCE_SECONDS

    def was_heard(self):
        if self.world.now - self._heard_at >= SILENCE_SECONDS:
            self.note_fault()
        self._heard_at = self.world.now

    def crash_mom(self):
        self.note_fault(100)
        self.mom.crash()

    def inject_faults(self):
        world = self.world
        if world.fault_occurs("node cut off", 0.004):
            self._cut_off_until = self.note_fault(world.rng.choice([3, 30, 150]))
        if world.fault_occurs("node sick", 0.004):
            self._sick_until = self.note_fault(world.rng.choice([1, 10, 60]))
        if self.supervisors and world.fault_occurs("supervisor killed", 0.01):
            self.note_fault()
            world.rng.choice(list(self.supervisors.values())).exit()
        if world.fault_occurs("node's power cut", 0.002):
            self._cut_power()
            self.disk |= self.unsynced_removals
        if world.fault_occurs("node's disk wiped", 0.001):
            self._cut_power()
            self.spool, self.epoch, self.disk = f"{self.name}-{world.steps}", 0, {}
        self.unsynced_removals = {}

    def _cut_power(self):
        self.crash_mom()
        for supervisor in list(self.supervisors.values()):
            supervisor.exit()

    def exit_event_of(self, run):
        record = self.disk.get(run, _SOCKET_ONLY)
        obit = record if isinstance(record, Obit) else None
        return events.SupervisorExited(run, record != _SOCKET_ONLY, obit)


class Mom(Process):
    def __init__(self, node):
        super().__init__(node.world)
        self._node, self.core = node, state_machine.MomState(node.epoch)
        for run in node.disk:
            self.core.handle(events.RecordFound(run), self.world.now)
            if supervisor := node.supervisors.get(run):
                supervisor.after(0, supervisor.report)
            else:
                self.after(0, self.receive, node.exit_event_of(run))
        self.after(0, self.every, HEARTBEAT_SECONDS, lambda: self.receive(events.Tick()))

    def receive(self, event):
        for effect in self.core.handle(event, self.world.now):
            if self.world.fault_occurs("pbs_mom crash", 0.001):
                self._node.crash_mom()
                return
            self._carry_out(effect)

    def _carry_out(self, effect):
        node, rng = self._node, self.world.rng
        match effect:
            case events.Send(report):
                self._send(report)
            case events.SendHeartbeat():
                at, parts = node.cluster.wall_clock(), self.core.reports()
                if self._send(
                    Heartbeat(self.core.spool, at, node.hardware, parts, self.core.fault)
                ):
                    self.after(0.001, self.receive, events.HeartbeatDelivered())
            case events.Spawn(start):
                Supervisor(node, start)
            case events.SendToSupervisor(run, command) if run in node.supervisors:
                node.supervisors[run].after(0.0001, node.supervisors[run].obey, command)
            case events.RecoverPart(run):
                node.disk[run] = _INTERRUPTED
                self.after(0.01, self.receive, node.exit_event_of(run))
            case events.DiscardRecord(run) if run in node.disk:
                node.unsynced_removals[run] = node.disk.pop(run)
            case events.CheckHealth():
                result = events.HealthChecked(node.fault, spool=node.spool)
                self.after(rng.choice([0.001, 0.001, 2]), self.receive, result)
            case events.KeepEpoch(epoch):
                node.epoch = epoch

    def _send(self, report):
        return self._node.reachable and self._node.cluster.send_to_server(self._node.name, report)


class Supervisor(Process):
    """It records its part, starts it, reports its end and records that, each a step of its own."""

    def __init__(self, node, start):
        super().__init__(node.world)
        launch = start.launch
        self._node, self._checker, self._run = node, node.cluster.checker, launch.run.id
        self._first = launch.run.parts[0].node == node.name
        self._copies_back = self._first and launch.spec.rerunnable and self._run.job % 2 == 0
        part = launch.run.part_on(node.name)
        self._state = PartReport(
            self._run,
            start.spool,
            resources=launch.spec.resources,
            slots=part.slots,
            gpus=part.gpus,
        )
        self._stop = self._outcome = None
        self._awaits_release = False
        self._checker.on_spawn(node, self._run)
        node.supervisors[self._run], node.disk[self._run] = self, _SOCKET_ONLY
        self.after(0.001, self._prepare)

    def report(self):
        status = supervisor_protocol.PartStatus(self._state, str(self._run), self._awaits_release)
        mom = self._node.mom.process
        mom.after(0.0001, mom.receive, events.SupervisorReported(status))

    def obey(self, command):
        match command:
            case supervisor_protocol.KillPart(grace, stale):
                self._stop = supervisor_protocol.KillPart(
                    grace, stale or bool(self._stop and self._stop.stale)
                )
                if self._awaits_release and stale:
                    self._end(self._outcome)
                elif self._state.up:
                    status = 271 if self._first else 0
                    self.after(self.world.rng.choice([0.001, grace]), self._leave, status)
            case supervisor_protocol.SignalPart(signal) if self._state.up:
                self._leave(256 + signal)
            case supervisor_protocol.ModifyPart(suspended, resources) if (
                self._state.up and not self._outcome
            ):
                self._state = replace(self._state, suspended=suspended, resources=resources)
                self.report()
            case supervisor_protocol.AllowDelivery() if self._awaits_release:
                self._end(self._outcome)

    def exit(self):
        self.alive = False
        del self._node.supervisors[self._run]
        mom = self._node.mom.process
        mom.after(0.0002, lambda: mom.receive(self._node.exit_event_of(self._run)))

    def _prepare(self):
        if self._node.fault or self.world.fault_occurs("job unable to start", 0.02):
            self._node.note_fault()
            self._end(
                Obit(EndKind.CANNOT_START, ExitStatus.START_FAILED, because("start_vanished"))
            )
            return
        self._node.disk[self._run] = _UNFINISHED
        self.after(self.world.rng.choice([0.002, 0.002, 3]), self._begin)

    def _begin(self):
        if self._stop:
            self._end(Obit(EndKind.WITHDRAWN))
            return
        self._state, self._began_at = replace(self._state, up=True, session=7), self.world.now
        self.report()
        if self._first:
            self._checker.on_script_begun(self._run)
            seconds = self.world.rng.choice([0.0001, 0.01, 1, 5, 20, 60])
            self.after(seconds, self._leave, self.world.rng.choice([0, 0, 0, 1, 2, 3]))

    def _leave(self, status):
        if self._outcome:
            return
        self._outcome = Obit(EndKind.EXITED, status, usage=Usage(self.world.now - self._began_at))
        if self._first:
            self._checker.on_script_ended(self._run, status)
        self._awaits_release = self._copies_back and not (self._stop and self._stop.stale)
        self.report() if self._awaits_release else self._end(self._outcome)

    def _end(self, obit):
        self._awaits_release, self._state = False, replace(self._state, obit=obit)
        self.report()
        self.after(0.001, self._record_end)

    def _record_end(self):
        if self._node.disk.get(self._run) == _UNFINISHED:
            self._node.disk[self._run] = self._state.obit
        self.exit()
