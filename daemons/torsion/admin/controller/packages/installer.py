"""The installer that a package runs. It has only the standard library and two module_utils."""

import argparse
import ctypes
import json
import os
import py_compile
import shutil
import signal
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

from ansible_collections.torsion.cluster.plugins.module_utils.host import (
    link_atomically,
    mark,
    write_atomically,
)
from ansible_collections.torsion.cluster.plugins.module_utils.release import (
    INTERPRETER,
    Release,
    ReleaseStore,
    fingerprint,
)

_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_LIBRARY = f"venv/lib/python{_VERSION}/site-packages"
_PYTHON = os.path.realpath(sys.executable)
# Under --destdir a program finds its interpreter itself, so the tree runs there and as a root.
_ANYWHERE = """#!/bin/sh
'''true'; here=$(command -p readlink -f "$0"); exec "${{here%/*/*}}/{}" {} "$here" "$@" #'''"""


class InstallError(Exception):
    pass


class Package:
    def __init__(self, path: str) -> None:
        self.archive = zipfile.ZipFile(path)
        self.manifest = json.loads(self.archive.read("package.json"))

    def files(self, part: str, release: Release, live: bool) -> Iterator[tuple[str, bytes, int]]:
        """Yields each file of a part, with its path in the release and its mode."""
        for name in self.manifest["wheels"][part][_VERSION]:
            with self.archive.open(name) as packed, zipfile.ZipFile(packed) as wheel:
                yield from ((f"{_LIBRARY}/{n}", wheel.read(n), 0o644) for n in wheel.namelist())
        for member in self.archive.namelist():
            owner, _, name = member.partition("/")
            if owner != part:
                continue
            content = self.archive.read(member)
            if name.startswith("library/"):
                yield _LIBRARY + name.removeprefix("library"), content, 0o644
            elif name.startswith("share/"):
                yield name, content, 0o644
            else:
                # It names its own release, so a running daemon never imports from a later one.
                flags, body = content.decode().removeprefix("#!python ").split("\n", 1)
                fixed = f"#!{release.directory / INTERPRETER} {flags}"
                first = fixed if live else _ANYWHERE.format(INTERPRETER, flags)
                yield name, f"{first}\n{body}".encode(), 0o755
        if part == "common":  # all that the module venv would write, and which may be missing
            settings = f"home = {os.path.dirname(_PYTHON)}\ninclude-system-site-packages = false\n"
            yield "venv/pyvenv.cfg", settings.encode(), 0o644


def unpack(
    package: Package, part: str, release: Release, releases: ReleaseStore, dry_run: bool
) -> list[str]:
    files = {
        name: (text, mode) for name, text, mode in package.files(part, release, releases.is_live)
    }
    receipt = {name: fingerprint(*file) for name, file in files.items()}
    if part == "common":
        receipt[INTERPRETER] = f"link {_PYTHON}"
    differing, had = release.differing(receipt), release.receipt(part)
    if had == receipt and not differing:
        return []
    paths = (release.directory / name for name in differing)
    repairs = [str(path) for path in paths if had or os.path.lexists(path)]
    if not dry_run:
        if repairs and release.name == releases.named("current"):
            releases.mark_for_restart(release)
        for name in differing:
            if name == INTERPRETER:
                link_atomically(release.directory / name, _PYTHON)
            else:
                write_atomically(release.directory / name, *files[name], durable=False)
        # Users cannot write bytecode here. Pygments' lexers are most of the code, and seldom run.
        for name in differing if had else files:
            if name.endswith(".py") and "pygments/lexers/" not in name:
                py_compile.compile(str(release.directory / name), quiet=2)
        _try_out(release, package.manifest["modules"][part])
        _sync(release.directory)
        release.record(part, receipt)
    return repairs or [f"{release.directory}: the part {part}"]


def _try_out(release: Release, modules: list[str]) -> None:
    argv = [
        str(release.directory / INTERPRETER),
        "-I",
        "-c",
        f"import {', '.join(['sys', *modules])}",
    ]
    tried = subprocess.run(argv, cwd="/", capture_output=True, text=True, errors="replace")
    if tried.returncode:
        why = tried.stderr.strip().rpartition("\n")[2] or f"status {tried.returncode}"
        raise InstallError(
            f"{release.directory} does not start on this host ({why}), so it is not used"
        )


def _sync(directory: Path) -> None:
    """Flushes one file system to disk. os.sync() would wait for a dead NFS server too."""
    descriptor = os.open(directory, os.O_RDONLY)
    if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(directory))
    os.close(descriptor)


def install(package: Package, releases: ReleaseStore, options: argparse.Namespace) -> str:
    manifest = package.manifest
    if manifest["machine"] != (machine := os.uname().machine):
        advice = f"build one with `torsion packages --arch {machine}`"
        raise InstallError(f"it is for {manifest['machine']}, and this host is {machine}; {advice}")
    release = releases.release(f"{manifest['release']}-py{_VERSION}")
    before = releases.named("current")
    had = release.parts() | (releases.release(before).parts() if before else set())
    wanted = {"common", *(options.parts or {*manifest["default"], *had} & {*manifest["known"]})}
    carried = [part for part in manifest["wheels"] if part in wanted]
    changes, is_new = [], not (release.parts() or release.name == before)
    try:
        for part in carried:
            changes += unpack(package, part, release, releases, options.check)
    except (OSError, InstallError):
        if is_new and not options.check:  # or it would keep a full disk full
            shutil.rmtree(release.directory, ignore_errors=True)
        raise
    lacking = release.lacking(wanted - set(carried))
    # A dry run has written no receipt, and without those the links are not known.
    if not (lacking or options.stage) and wanted <= release.parts():
        changes += releases.use(release, wanted, options.check)
    if options.verbose or options.check:
        sys.stdout.writelines(f"{line}\n" for line in changes)
    if options.check:
        return f"{release.name} {'would change this host' if changes else 'is installed already'}"
    if lacking:
        return (
            f"{release.name} waits for its {' and '.join(lacking)} part, which this host is to have"
            f" too. Install that package next; until then {before or 'none'} is in use"
        )
    if options.stage:
        return f"{release.name} is ready, and {before or 'none'} is in use"
    return f"{release.name} is {'installed' if changes else 'installed already'}"


def go_back(releases: ReleaseStore, options: argparse.Namespace) -> str:
    release = releases.whole(options.use)
    releases.use(release, release.parts(), options.check)
    return f"{release.name} {'would be' if options.check else 'is'} in use"


def restart(releases: ReleaseStore) -> str:
    """Restarts the daemons that run older code than is installed. Jobs outlive them."""
    units = [u for u in releases.release("current").daemons() if mark("restart", u).exists()]
    running = [unit for unit in units if not _systemctl("is-active", unit).returncode]
    if running and (done := _systemctl("try-restart", *running)).returncode:
        raise InstallError(f"cannot restart {', '.join(running)}: {' '.join(done.stderr.split())}")
    for unit in units:
        mark("restart", unit).unlink(missing_ok=True)
    return f"; restarted {', '.join(running)}" if running else ""


def _systemctl(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["systemctl", *words], capture_output=True, text=True)


def _parser(package: Package) -> argparse.ArgumentParser:
    def parts(text: str) -> list[str]:
        names, known = text.lower().replace(",", " ").split(), package.manifest["known"]
        if not names or not set(names) <= set(known):
            raise argparse.ArgumentTypeError(f"{text!r} is not a list of {', '.join(known)}")
        return names

    about = "The {package} package of Torsion {release}.".format(**package.manifest)
    parser = argparse.ArgumentParser(os.path.basename(sys.argv[0]), description=about)
    action = parser.add_mutually_exclusive_group()
    for short, name, summary in (
        ("-i", "--install", "install or repair it in /opt/torsion, with links in /usr/local"),
        ("-l", "--listfiles", "list the files that it carries"),
        ("-e", "--extractfiles", "unpack those, by default into a directory named like it"),
    ):
        action.add_argument(short, name, action="store_true", help=summary)
    action.add_argument("--use", metavar="RELEASE", help="go back to a kept one, or `previous`")
    parser.add_argument("-d", "--destdir", type=Path, metavar="DIR", help="work under DIR, not /")
    parser.add_argument(
        "--parts", type=parts, help="all that the host is to have, such as clients,server,web"
    )
    for name, summary in (
        ("--stage", "install it beside the release in use, and do not switch"),
        ("--restart", "then restart the running daemons whose code has changed"),
        ("--check", "say what would change, and change nothing"),
        ("--verbose", "list what changes"),
    ):
        parser.add_argument(name, action="store_true", help=summary)
    # Torque's packages have these two. Ours have no configuration, and never change an owner.
    parser.add_argument("--nochown", "--overwriteconf", action="store_true", help=argparse.SUPPRESS)
    return parser


def _act(package: Package, options: argparse.Namespace) -> str:
    if options.listfiles:
        return "\n".join(package.archive.namelist())
    if options.extractfiles:
        directory = options.destdir or Path(Path(sys.argv[0]).stem)
        if not options.check:
            package.archive.extractall(directory)
        return f"{'would extract' if options.check else 'extracted'} into {directory}"
    releases = ReleaseStore((options.destdir or Path("/")).resolve())
    if options.restart and not releases.is_live:
        raise InstallError("--restart is for this host's own daemons; leave it or --destdir out")
    with nullcontext() if options.check else releases.locked():
        message = go_back(releases, options) if options.use else install(package, releases, options)
        return message + (restart(releases) if options.restart and not options.check else "")


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.umask(0o022)
    package = Package(sys.argv[0])
    parser = _parser(package)
    options = parser.parse_args()
    if not (options.install or options.listfiles or options.extractfiles or options.use):
        parser.print_help(sys.stderr)
        sys.exit(1)
    with suppress(KeyboardInterrupt):
        try:
            print(_act(package, options))
        except (InstallError, LookupError) as refusal:
            sys.exit(f"{parser.prog}: {refusal}")
        except OSError as error:
            denied = isinstance(error, PermissionError)
            advice = "run it as root, or with --destdir" if denied else "fix that, and run it again"
            sys.exit(f"{parser.prog}: {error.filename}: {error.strerror}; {advice}")
        sys.exit(0)
    sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
