"""What a part holds on its node for all of its members: its record, files, cores and cgroups.

Most parts have one member. The members of a series use these one after another, and get new
cgroups only if the old ones are not as good as new.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

from torsion.model.reason_kinds import ReasonKind
from torsion.mom.supervisor.containment import capacity
from torsion.mom.supervisor.containment.cgroup_root import CgroupRoot
from torsion.mom.supervisor.containment.cgroups import TRACKERS
from torsion.mom.supervisor.containment.core_locks import CoreLocks
from torsion.mom.supervisor.containment.topology import Threads
from torsion.mom.supervisor.files import workspace
from torsion.mom.supervisor.loop import EventLoop
from torsion.mom.supervisor.processes.children import LaunchError
from torsion.mom.supervisor.processes.modules import with_module_command
from torsion.mom.supervisor.records import run_record
from torsion.mom.supervisor.records.run_record import RunRecord
from torsion.mom.supervisor.series import RunningSeries
from torsion.mom.supervisor.steps.task_port import TaskPort
from torsion.protocol.attach import SOCKET_SUFFIX
from torsion.protocol.supervisor import LaunchSpec


class PartResources:
    def __init__(
        self, loop: EventLoop, spec: LaunchSpec, record: RunRecord, cgroup_root: CgroupRoot
    ) -> None:
        self.record_path = run_record.record_path(spec.home, spec.run)
        self.tracker = TRACKERS[record.containment](loop, dict(record.cgroups))
        self.task_port = TaskPort(loop, spec.uid)
        self._loop = loop
        self._spec = spec
        self._record = record
        self._cgroup_root = cgroup_root
        self._cores = CoreLocks()
        self._slots: Sequence[Threads] | None = None
        self._has_cgroups = False
        self._state_of_files: object = None
        self._state_of_tmpdir: object = None
        self._kept_tmpdir = ""

    def create_files(self, series: RunningSeries | None) -> None:
        """Raises NameTaken, and leaves no record, if the record's TMPDIR already exists."""
        spec, record = self._spec, self._record
        path, account = self.record_path, record.account
        try:
            if series:
                series.create_journal()
            # The record comes first, so that recovery finds the rest if this process dies.
            run_record.create(path, record)
            if not workspace.create_if_free(path := record.tmpdir, account):
                os.unlink(self.record_path)
                raise workspace.NameTaken
            for path, data in spec.files.items():
                mode = 0o700 if path.endswith(".SC") else 0o644
                if path == spec.script:
                    data = with_module_command(data, spec.shell or account.shell)
                workspace.create_user_file(path, data, account, mode)
            spec.files.clear()  # A script may be larger than all the rest of this process.
            self._state_of_files = series and workspace.state_of_files(record)
            self._state_of_tmpdir = series and workspace.state_if_empty(record.tmpdir)
            if os.geteuid() == 0:
                os.chown(self.record_path + SOCKET_SUFFIX, account.uid, -1)
        except OSError as error:
            raise LaunchError(ReasonKind.CANNOT_WRITE, path=path, error=error) from None

    def keep_tmpdir_if_unused(self, tmpdir: str) -> bool:
        """Keeps it to be renamed for the next member, which is far quicker than rmdir and mkdir."""
        if self._state_of_tmpdir and workspace.state_if_empty(tmpdir) == self._state_of_tmpdir:
            self._kept_tmpdir = tmpdir
        return bool(self._kept_tmpdir)

    def create_next_tmpdir(self, tmpdir: str) -> bool:
        """Returns False if the name is taken."""
        if self._kept_tmpdir and not os.access(tmpdir, os.F_OK, follow_symlinks=False):
            with suppress(OSError):
                os.rename(self._kept_tmpdir, tmpdir)
                self._kept_tmpdir = ""
                return True
        self._remove_kept_tmpdir()
        is_free = workspace.create_if_free(tmpdir, self._record.account)
        self._state_of_tmpdir = is_free and workspace.state_if_empty(tmpdir)
        return is_free

    def _remove_kept_tmpdir(self) -> None:
        if self._kept_tmpdir:
            with suppress(OSError):
                os.rmdir(self._kept_tmpdir)
            self._kept_tmpdir = ""

    def create_cgroups(self) -> None:
        """Does nothing if those of the last member are to be used again."""
        if self._has_cgroups:
            return
        spec, cgroup_root, tracker = self._spec, self._cgroup_root, self.tracker
        if self._slots is None:
            self._slots = self._cores.claim(spec)
        if spec.is_trial:  # If the trial job kept its core, a real job might run unpinned.
            self._cores.release()
        try:
            tracker.create(self._slots, spec.denied_devices)
        except OSError:  # Another program may have removed the parent cgroup while it was empty.
            cgroup_root.make()
            tracker.create(self._slots, spec.denied_devices)
        limit = capacity.processes_for_part(cgroup_root.processes, len(spec.slots), not spec.cores)
        tracker.limit_processes(limit, cgroup_root.processes)
        if spec.memory:
            tracker.limit_memory(spec.memory)
        self._has_cgroups = True

    def reset_for_next_member(self) -> bool:
        """Returns False if the last member has left a process, or has changed a shared file."""
        if not self._loop.childless:
            self._loop.reap()
        if (
            not self._loop.childless
            or workspace.state_of_files(self._record) != self._state_of_files
        ):
            return False
        if not self.tracker.reset():
            self.tracker.remove()
            self.tracker = TRACKERS[self._record.containment](
                self._loop, dict(self._record.cgroups)
            )
            self._has_cgroups = False
        return True

    def release_containment(self) -> None:
        self.task_port.close()
        self.tracker.remove()
        self._cores.release()

    def remove_files(self) -> None:
        workspace.remove_files(self._record)
        self._remove_kept_tmpdir()
