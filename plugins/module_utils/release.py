"""The releases under /opt/torsion. A package's installer and the module `release` both use this.

A part's receipt is written after its files, and `current` moves only to a release that has a
receipt for every part wanted. So whenever either is killed, `current` leads to a whole release.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ansible_collections.torsion.cluster.plugins.module_utils.host import (
    link_atomically,
    set_marks,
    write_atomically,
)

Receipt = dict[str, str]  # the fingerprint of each file, by its path in the release
INTERPRETER = "venv/bin/python"
_RELEASES_KEPT = 3
_DISPLACED = ".before-torsion"
SLURM_COMMANDS = (
    "sacct", "sacctmgr", "salloc", "sbatch", "scancel", "scontrol", "seff", "sinfo", "squeue",
    "srun", "sshare",
)  # fmt: skip


def fingerprint(content: bytes, mode: int) -> str:
    return f"{mode:o} {hashlib.sha256(content).hexdigest()}"


def target_of(link: Path) -> str:
    return os.readlink(link) if link.is_symlink() else ""


class Release:
    def __init__(self, directory: Path) -> None:
        self.directory, self.name = directory, directory.name

    def parts(self) -> set[str]:
        return {path.stem for path in self.directory.glob("receipts/*.json")}

    def receipt(self, part: str) -> Receipt:
        try:
            return dict(json.loads((self.directory / f"receipts/{part}.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def record(self, part: str, receipt: Receipt) -> None:
        text = json.dumps(receipt, indent=0, sort_keys=True)
        write_atomically(self.directory / f"receipts/{part}.json", text.encode(), 0o644)

    def differing(self, receipt: Receipt) -> list[str]:
        return [name for name, wanted in receipt.items() if self._fingerprint(name) != wanted]

    def lacking(self, parts: Collection[str]) -> dict[str, list[str]]:
        """Returns each part that is missing or damaged, with its damaged files."""
        receipts = {part: self.receipt(part) for part in sorted(parts)}
        damage = {part: self.differing(receipt) for part, receipt in receipts.items()}
        return {part: names for part, names in damage.items() if names or not receipts[part]}

    def strays(self, parts: Collection[str]) -> list[Path]:
        """Returns the files outside `parts`. Receipts come first, to be deleted first."""
        known = {f"receipts/{part}.json" for part in parts}.union(*map(self.receipt, parts))
        found = []
        for directory, _, files in os.walk(self.directory):
            place = os.path.relpath(directory, self.directory)
            for name in files:
                source = f"{place}/{name}"
                if place.endswith("/__pycache__") and name.endswith(".pyc"):
                    source = f"{os.path.dirname(place)}/{name.rsplit('.', 2)[0]}.py"
                if source not in known:
                    found.append(Path(directory, name))
        return sorted(found, key=lambda path: (path.parent.name != "receipts", path))

    def daemons(self) -> list[str]:
        return sorted(path.name for path in self.directory.glob("sbin/[!.]*"))

    def _fingerprint(self, name: str) -> str:
        path = self.directory / name
        if path.is_symlink():
            return f"link {target_of(path)}" if path.exists() else ""
        if not path.is_file():
            return ""
        return fingerprint(path.read_bytes(), stat.S_IMODE(path.stat().st_mode))


class ReleaseStore:
    """All of a host's releases, or those of a tree that is to become a host's root."""

    def __init__(self, root: Path = Path("/")) -> None:
        self.is_live = root == Path("/")
        self.directory = root / "opt/torsion"
        self._prefix = root / "usr/local"
        self._without_slurm = self.directory / "without-slurm"

    def release(self, name: str) -> Release:
        return Release(self.directory / name)

    def named(self, link: str) -> str:
        """Returns the release that the link `current` or `previous` points to, if any."""
        return os.path.basename(target_of(self.directory / link).rstrip("/"))

    def kept(self) -> list[str]:
        """Returns the names of all releases, the latest first."""
        directories = [path for path in self.directory.glob("[0-9]*-*") if not path.is_symlink()]
        return [path.name for path in sorted(directories, key=os.path.getmtime, reverse=True)]

    def whole(self, name: str) -> Release:
        """Returns an undamaged release by its name or as `previous`. Raises LookupError."""
        release, kept = self.release(self.named(name) or name), self.kept()
        if release.name not in kept or release.directory.parent != self.directory:
            others = ", ".join(kept) or "none"
            raise LookupError(f"no release {name} is kept here; {self.directory} has {others}")
        for part, names in release.lacking({"common", *release.parts()}).items():
            what = release.directory / names[0] if names else f"the part {part} of {release.name}"
            raise LookupError(f"{what} is missing or edited; install that release's package again")
        return release

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.directory, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def mark_for_restart(self, release: Release) -> None:
        if self.is_live:
            # On one of three heads, this unit runs the release's replication manager.
            has_manager = Path("/etc/systemd/system/torsion-sentinel.service").exists()
            set_marks("restart", release.daemons() + ["torsion-sentinel"] * has_manager)

    def offer_slurm_commands(self, offered: bool, dry_run: bool) -> list[str]:
        """Records the site's choice, which `use` and the commands themselves then follow."""
        if offered != self._without_slurm.exists():
            return []
        if offered and not dry_run:
            self._without_slurm.unlink()
        elif not dry_run:
            self.directory.mkdir(parents=True, exist_ok=True)
            write_atomically(self._without_slurm, b"", 0o644)
        return [f"{'remove ' * offered}{self._without_slurm}"]

    def use(self, release: Release, parts: Collection[str], dry_run: bool) -> list[str]:
        """Switches to a release that has these parts whole. Returns what changes."""
        strays = release.strays(parts)
        before, current = self.named("current"), self.directory / "current"
        links = self._links(release, parts)
        wrong = [path for path, target in links.items() if target_of(path) != target]
        stale = [path for path in self._linked() if path not in links]
        moved = [f"{current} -> {release.name}"] * (before != release.name)
        if not dry_run:
            for path in strays:
                path.unlink()
                with suppress(OSError):
                    os.removedirs(path.parent)
            if moved:
                self.mark_for_restart(release)
                if before:
                    link_atomically(self.directory / "previous", before)
                link_atomically(current, release.name)
            for path in wrong:
                if os.path.lexists(path) and not self._is_ours(path):  # Torque goes here too
                    path.rename(f"{path}{_DISPLACED}")
                link_atomically(path, links[path])
            self._unlink(stale)
            if moved:
                self._prune()
        return [*moved, *map(str, wrong), *(f"remove {path}" for path in (*strays, *stale))]

    def remove(self, dry_run: bool) -> list[str]:
        links = self._linked()
        gone = [*links, self.directory] if self.directory.exists() else links
        if not dry_run:
            self._unlink(links)
            for path in self.directory.glob("*"):
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()
            with suppress(OSError):  # it may be a mount point, or a link to another disk
                self.directory.rmdir()
        return [f"remove {path}" for path in gone]

    def _links(self, release: Release, parts: Collection[str]) -> dict[Path, str]:
        names = sorted(name for part in parts for name in release.receipt(part))
        if self._without_slurm.exists() or self._has_slurm():
            names = [name for name in names if Path(name).stem not in SLURM_COMMANDS]
        links = {
            self._prefix / n: self.directory / "current" / n for n in names if n[:5] != "venv/"
        }
        return {
            path: str(target) if self.is_live else os.path.relpath(target, path.parent)
            for path, target in links.items()
        }

    def _has_slurm(self) -> bool:
        """Links in /usr/local would hide its commands and its manual pages."""
        directories = (self._prefix / "bin", self._prefix.parent / "bin")
        paths = (directory / name for directory in directories for name in SLURM_COMMANDS)
        return any(os.path.lexists(path) and not self._is_ours(path) for path in paths)

    def _linked(self) -> list[Path]:
        places = ("*bin/*", "share/man/*/*", "share/bash-completion/completions/*")
        return [path for each in places for path in self._prefix.glob(each) if self._is_ours(path)]

    def _is_ours(self, path: Path) -> bool:
        return "/opt/torsion/" in target_of(path)

    def _unlink(self, links: list[Path]) -> None:
        for path in links:
            path.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                os.rename(f"{path}{_DISPLACED}", path)

    def _prune(self) -> None:
        """Keeps the latest few, and any that a job's supervisor or a daemon was started from."""
        in_use = b""
        for process in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                in_use += process.read_bytes()
        linked = {self.named("current"), self.named("previous")} - {""}
        others = [name for name in self.kept() if name not in linked]
        for name in others[_RELEASES_KEPT - len(linked) :]:
            if bytes(self.directory / name) not in in_use:
                shutil.rmtree(self.directory / name / "receipts", ignore_errors=True)
                shutil.rmtree(self.directory / name)
