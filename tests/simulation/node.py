"""The real decisions of pbs_mom, on a model of a node's disk and its supervisors."""

from msgspec.structs import replace

from tests.simulation import series
from tests.simulation.checker import require
from tests.simulation.world import Process, Service
from torsion.model.cluster.node import Hardware
from torsion.model.job.run import EndKind, ExitStatus, Obit, Usage
from torsion.model.reasons import because
from torsion.mom import events, state_machine
from torsion.mom.supervisor.records.series_journal import UNSYNCED_MEMBERS
from torsion.protocol import supervisor as supervisor_protocol
from torsion.protocol.capabilities import OWN_CAPABILITIES
from torsion.protocol.mom import (
    HEARTBEAT_SECONDS,
    SILENCE_SECONDS,
    EndedMember,
    Heartbeat,
    PartReport,
    SeriesProgress,
)

_UNFINISHED = "unfinished"  # a run record with no obit
_SOCKET_ONLY = "socket only"
_OLD_NODE = "n3"
_FULL = because("folder_full", path="/spool", free_bytes=0, needed_bytes=1)
_INTERRUPTED = Obit(EndKind.LOST, ExitStatus.LOST, because("run_interrupted"))


class Node:
    def __init__(self, cluster, name, slots, gpus):
        self.cluster, self.world, self.name = cluster, cluster.world, name
        self.hardware = Hardware(slots, 8 << 30, gpus)
        self.capabilities = () if name == _OLD_NODE else OWN_CAPABILITIES
        self.spool, self.epoch, self.disk = f"{name}-0", 0, {}
        self.unsynced_removals = {}
        self.journals = {}  # of series, by their first runs
        self._from_earlier_boot = set()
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
        # A series is so short that few faults would meet one by chance.
        unsynced = any(len(each.ended) > each.synced for each in self.journals.values())
        if world.fault_occurs("node's power cut", 0.05 if unsynced else 0.002):
            self._cut_power()
            self.disk |= self.unsynced_removals
            self._from_earlier_boot = set(self.disk)
            for journal in self.journals.values():
                del journal.ended[world.rng.randint(journal.synced, len(journal.ended)) :]
        if world.fault_occurs("node's disk wiped", 0.001):
            self._cut_power()
            self.spool, self.epoch, self.disk = f"{self.name}-{world.steps}", 0, {}
        self.unsynced_removals = {}
        self.journals = {run: each for run, each in self.journals.items() if run in self.disk}

    def _cut_power(self):
        self.crash_mom()
        for supervisor in list(self.supervisors.values()):
            supervisor.exit()

    def exit_event_of(self, run):
        record = self.disk.get(run, _SOCKET_ONLY)
        obit = record if isinstance(record, Obit) else None
        ended, rebooted = self.ended_members(run) or (), run in self._from_earlier_boot
        return events.SupervisorExited(run, record != _SOCKET_ONLY, obit, (), ended, rebooted)

    def ended_members(self, run):
        return self.journals[run].sync() if run in self.journals else None


class Journal:
    def __init__(self):
        self.ended, self.synced = [], 0

    def add(self, ended):
        if len(self.ended) - self.synced >= UNSYNCED_MEMBERS:
            self.sync()
        self.ended.append(ended)

    def sync(self):
        self.synced = len(self.ended)
        return tuple(self.ended)


class Mom(Process):
    def __init__(self, node):
        super().__init__(node.world)
        self._node, self.core = node, state_machine.MomState(node.epoch)
        for run in node.disk:
            self.core.handle(events.RecordFound(run, node.ended_members(run)), self.world.now)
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
                beat = Heartbeat(self.core.spool, at, node.hardware, parts, self.core.fault)
                if self._send(replace(beat, capabilities=node.capabilities)):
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
        launch = self._launch = start.launch
        self._node, self._checker, self._run = node, node.cluster.checker, launch.run.id
        self._series, self._created_at = launch.run.series, self.world.now
        self._left = list(self._series.members) if self._series else []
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
        if self._series:
            require(node.capabilities, "an earlier pbs_mom gets no series", self._run)
            self._journal = Journal()
            self.after(self._series.seconds, self._close_series)
            self.after(self._series.report_seconds, self._report_series)

    def _report_series(self):
        self.report()
        if self._left:
            self.after(self._series.report_seconds, self._report_series)

    def _close_series(self):
        self._left = []
        self.report()

    def report(self):
        progress = self._series and SeriesProgress(
            self._run.member, len(self._left), self._journal.sync()
        )
        report = replace(self._state, series=progress)
        status = supervisor_protocol.PartStatus(report, str(self._run), self._awaits_release)
        mom = self._node.mom.process
        mom.after(0.0001, mom.receive, events.SupervisorReported(status))

    def obey(self, command):
        match command:
            case supervisor_protocol.CloseSeries():
                self._close_series()
            case supervisor_protocol.ForMember(member, own):
                if isinstance(own, supervisor_protocol.KillPart | supervisor_protocol.ModifyPart):
                    self._close_series()
                if member == self._state.run.member:
                    self.obey(own)
            case supervisor_protocol.KillPart(grace, stale):
                self._stop = supervisor_protocol.KillPart(
                    grace, stale or bool(self._stop and self._stop.stale)
                )
                if self._awaits_release and stale:
                    self._end(self._outcome)
                elif self._state.up:
                    status = 271 if self._first else 0
                    self.after(
                        self.world.rng.choice([0.001, grace]), self._leave, self._state.run, status
                    )
            case supervisor_protocol.SignalPart(signal) if self._state.up:
                self._leave(self._state.run, 256 + signal)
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
        chance = 0.02 if self._state.run == self._run else 0.002
        if self._node.fault or self.world.fault_occurs("job unable to start", chance):
            self._node.note_fault()
            self._end(
                Obit(EndKind.CANNOT_START, ExitStatus.START_FAILED, because("start_vanished"))
            )
            return
        self._node.disk[self._run] = _UNFINISHED
        if self._series:
            self._node.journals[self._run] = self._journal
        is_first = self._state.run == self._run
        self.after(self.world.rng.choice([0.002, 0.002, 3]) if is_first else 0.001, self._begin)

    def _begin(self):
        if self._stop:
            self._end(Obit(EndKind.WITHDRAWN))
            return
        self._state, self._began_at = replace(self._state, up=True, session=7), self.world.now
        run, rng = self._state.run, self.world.rng
        if run == self._run or not self._left:
            self.report()
        if self._first:
            self._checker.on_script_begun(run)
            seconds = series.duration(rng, self._launch)
            self.after(seconds, self._leave, run, rng.choice([0, 0, 0, 1, 2, 3]))

    def _leave(self, run, status):
        if self._outcome or run != self._state.run:
            return
        self._outcome = Obit(EndKind.EXITED, status, usage=Usage(self.world.now - self._began_at))
        if self._first:
            self._checker.on_script_ended(run, status)
        self._awaits_release = self._copies_back and not (self._stop and self._stop.stale)
        self.report() if self._awaits_release else self._end(self._outcome)

    def _move_on(self, obit):
        member, at = self._left.pop(0), self.world.now - self._created_at
        self._journal.add(EndedMember(self._state.run.member, member, at, 7, obit))
        self._state = replace(self._state, run=self._run.of_member(member), up=False, session=0)
        self._outcome, self._awaits_release = None, False
        self.after(self.world.rng.choice([0.0005, 0.005]), self._node.inject_faults)
        self._node.cluster.users.race_with(self._state.run)
        self._prepare()

    def _end(self, obit):
        is_watched = self._node.mom.process.alive
        if self._left and obit.kind is EndKind.EXITED and is_watched and not self._stop:
            self._move_on(obit)
            return
        self._left = []
        self._awaits_release, self._state = False, replace(self._state, obit=obit)
        self.report()
        self.after(0.001, self._record_end)

    def _record_end(self):
        if self._node.disk.get(self._run) == _UNFINISHED:
            self._node.disk[self._run] = self._state.obit
        self.exit()
