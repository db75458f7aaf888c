"""Runs the health checks, each in a thread, so that one that hangs delays nothing else."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from math import inf
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from torsion.formats.pam_limits import parse_limits
from torsion.formats.torque.mom_config import parse_environment, parse_mom_config
from torsion.model.job.ids import RunId
from torsion.model.reason_kinds import ReasonKind
from torsion.model.reasons import Reason, because
from torsion.mom.events import CheckHealth, HealthChecked
from torsion.mom.node import checks
from torsion.mom.node.disk_filling import DiskWatch
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.spool import Spool
from torsion.mom.supervisor.files.workspace import SYSTEM_TMP
from torsion.mom.supervisor.processes.children import system_error
from torsion.protocol.attach import RUNS_DIRECTORY
from torsion.protocol.supervisor import LimitRule

ANSWER_SECONDS = 10.0
SCRIPT_SECONDS = 60.0
# SSSD answers nobody while it stores the groups of a new user, who may have hundreds.
_SSSD_SECONDS = 30.0
_PROLOGUE_PAUSE_SECONDS = 20.0  # The time between tests of a prologue that has failed.
Parsed = TypeVar("Parsed")
Probe = Callable[[], Reason | None]


class HealthChecker:
    """Each check also reloads the configuration files into `node`."""

    def __init__(self, node: NodeConfig, spool: Spool) -> None:
        self.node = node
        # This is the health script's error, which is shown even if `$down_on_error` is off.
        self.message: Reason | None = None
        self._spool = spool
        self._identity = ""
        self._running: dict[str, Future[Reason | None]] = {}
        self._last_results: dict[str, tuple[float, Reason | None]] = {}
        self._disks: dict[int, DiskWatch] = {}  # The key is the device number.
        self._disk_fillers: dict[RunId, Reason] = {}

    async def check(self, check: CheckHealth, runs: Sequence[RunId]) -> HealthChecked:
        self._disk_fillers = {}
        fault = await self._probe(self.node.home, self._read_files)
        home, config = self.node.home, self.node.config
        directories = (f"{home}/spool", f"{home}/{RUNS_DIRECTORY}", config.tmpdir or SYSTEM_TMP)
        probes: dict[str, Probe] = {
            **{path: partial(self._check_directory, path, runs) for path in directories},
            **{
                f"the shared directory {p}": partial(checks.check_shared, p)
                for p in config.shared_dir
            },
            **{
                f"the lookup of account {user}": partial(checks.check_account, user)
                for user in config.check_account
            },
        }
        found = await asyncio.gather(
            *(self._probe(*probe) for probe in probes.items()),
            *map(self._probe_sssd, config.sssd_domain),
        )
        # If the disk is full, that is a better reason than the failure to prepare the spool.
        fault = next(filter(None, found), None) or fault
        times = config.node_check_interval
        self.message = None
        if path := config.node_check_script:
            failing = self._last_results.get(path, (0.0, None))[1]
            pause = 0.0 if failing else times.every * config.status_update_time or inf
            probe = partial(checks.check_script, path, SCRIPT_SECONDS)
            self.message = await self._probe_if_due(path, probe, SCRIPT_SECONDS, pause, check)
            fault = fault or (self.message if config.down_on_error else None)
        if (path := check.prologue) and not fault:
            probe = partial(checks.check_prologue, path, config.prologalarm)
            fault = await self._probe_if_due(
                path, probe, config.prologalarm, _PROLOGUE_PAUSE_SECONDS, check
            )
        scripted = bool(config.node_check_script)
        return HealthChecked(
            fault=fault,
            disk_fillers=tuple(self._disk_fillers.items()),
            spool=self._identity,
            check_at_start=scripted and times.job_start,
            check_at_end=scripted and times.job_end,
        )

    async def failure_of(self, subject: str, work: Callable[[], None]) -> Reason | None:
        """Runs other work that may hang in the same way as a check."""
        return await self._probe(subject, work)

    def _read_files(self) -> Reason | None:
        try:
            config = self._load("mom_priv/config", parse_mom_config)
            environment = self._load("pbs_environment", parse_environment)
            rules, warnings = self._load_limits(Path(config.limits_file))
            config = replace(config, warnings=(*config.warnings, *warnings))
            self.node = replace(
                self.node, config=config, environment=environment, limit_rules=rules
            )
            self._spool.prepare()
        except ValueError as error:
            return because(ReasonKind.BAD_MOM_CONFIG, error=str(error))
        except OSError as error:
            path = str(error.filename or self.node.home)
            return because(ReasonKind.DIRECTORY_UNWRITABLE, path=path, error=error.strerror or "")
        finally:
            self._identity = self._spool.identity()
        return None

    def _load_limits(self, path: Path) -> tuple[tuple[LimitRule, ...], list[str]]:
        files = (path, *sorted((path.parent / "limits.d").glob("*.conf")))
        parsed = [self._load(str(file), parse_limits) for file in files]
        rules = tuple(rule for found, _ in parsed for rule in found)
        return rules, [warning for _, warnings in parsed for warning in warnings]

    def _load(self, name: str, parse: Callable[[bytes, str], Parsed]) -> Parsed:
        path = Path(self.node.home, name)
        try:
            return parse(path.read_bytes(), str(path))
        except FileNotFoundError:
            return parse(b"", str(path))
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror}") from None

    def _check_directory(self, path: str, runs: Sequence[RunId]) -> Reason | None:
        needed = self.node.config.min_free_space
        try:
            disk = self._disks.setdefault(os.stat(path).st_dev, DiskWatch(self._spool))
            reason, filler = disk.check(path, needed, runs)
        except OSError:
            return checks.check_space(path, needed)
        if reason and filler:
            self._disk_fillers.setdefault(filler, reason)
            return None
        return reason

    async def _probe_sssd(self, domain: str) -> Reason | None:
        probe = partial(checks.check_sssd_domain, domain, SCRIPT_SECONDS)
        return await self._probe(checks.directory_service(domain), probe, _SSSD_SECONDS)

    async def _probe_if_due(
        self, path: str, probe: Probe, seconds: float, pause: float, check: CheckHealth
    ) -> Reason | None:
        at, reason = self._last_results.get(path, (-inf, None))
        if check.thorough or time.monotonic() - at >= pause:
            reason = await self._probe(path, probe, seconds + ANSWER_SECONDS)
            self._last_results[path] = (time.monotonic(), reason)
        return reason

    async def _probe(self, subject: str, probe: Probe, seconds: float = 0.0) -> Reason | None:
        """Runs one check in a thread.

        While a check hangs, no second thread is started for it, and it never keeps pbs_mom from
        exiting.
        """
        if subject not in self._running or self._running[subject].done():
            result = self._running[subject] = Future()
            threading.Thread(target=_run_probe, args=(result, probe), daemon=True).start()
            await asyncio.wait([asyncio.wrap_future(result)], timeout=seconds or ANSWER_SECONDS)
            if result.done():
                return result.result()
        return because(ReasonKind.CHECK_HUNG, subject=subject)


def _run_probe(result: Future[Reason | None], probe: Probe) -> None:
    try:
        result.set_result(probe())
    except Exception as error:
        result.set_result(system_error(error))
