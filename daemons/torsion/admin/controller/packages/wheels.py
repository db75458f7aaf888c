"""Makes wheels of the libraries that hosts need, in the versions that are installed here.

A library that is installed here for the same Python and processor is packed again, so only other
platforms need a package index. Either way gives the same bytes.
"""

import hashlib
import io
import os
import subprocess
import sys
import tempfile
import zipfile
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torsion.model.errors import Failure

PYTHONS = ("3.11", "3.12", "3.13")
_OLDEST_GLIBC = 34  # 2.34, which is EL9's


@dataclass(frozen=True)
class Platform:
    python: str  # such as 3.11
    machine: str

    def __str__(self) -> str:
        return f"python{self.python}-{self.machine}"

    @property
    def systems(self) -> list[str]:
        policies = [f"manylinux_2_{each}" for each in range(_OLDEST_GLIBC, 4, -1)]
        return [f"{policy}_{self.machine}" for policy in (*policies, "manylinux2014")]

    @property
    def markers(self) -> dict[str, str]:
        return {
            "python_full_version": f"{self.python}.0",  # which needs the most
            "python_version": self.python,
            "platform_machine": self.machine,
            "platform_python_implementation": "CPython",
            "platform_system": "Linux",
            "sys_platform": "linux",
            "os_name": "posix",
        }

    def runs(self, wheel_tags: Iterable[str]) -> bool:
        version = tuple(map(int, self.python.split(".")))
        supported = {
            *tags.cpython_tags(version, [f"cp{version[0]}{version[1]}"], self.systems),
            *tags.compatible_tags(version, platforms=self.systems),
        }
        return any(tags.parse_tag(each) & supported for each in wheel_tags)


def with_requirements(names: Iterable[str], platform: Platform) -> dict[str, str]:
    """Returns these libraries and all they require, with versions ("" if not installed here)."""
    versions: dict[str, str] = {}
    wanted = [(name, "") for name in names]
    for name, extra in wanted:
        try:
            library = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            versions[canonicalize_name(name)] = ""
            continue
        versions[canonicalize_name(name)] = library.version
        for need in map(Requirement, library.requires or ()):
            if not need.marker or need.marker.evaluate({**platform.markers, "extra": extra}):
                more = ((need.name, each) for each in ("", *need.extras))
                wanted += [each for each in more if each not in wanted]
    return dict(sorted(versions.items()))


@cache
def wheel(name: str, platform: Platform) -> tuple[str, bytes]:
    """Returns a wheel's file name and content."""
    try:
        library = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        raise Failure(f"the hosts need {name}; run `pip install {name}` here") from None
    if library.files and platform.runs(_tags(library.read_text("WHEEL") or "")):
        files = {str(path): path.read_binary() for path in library.files if _belongs(str(path))}
    else:
        with zipfile.ZipFile(_downloaded(name, library.version, platform)) as fetched:
            files = {path: fetched.read(path) for path in fetched.namelist() if _belongs(path)}
    info = next(path for path in sorted(files, key=len) if path.endswith(".dist-info/WHEEL"))
    columns = zip(*(tag.split("-") for tag in _tags(files[info].decode())), strict=True)
    tag = "-".join(".".join(sorted(set(column))) for column in columns)
    record = info.replace("/WHEEL", "/RECORD")
    lines = [f"{path},{_digest(files[path])},{len(files[path])}\n" for path in sorted(files)]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()
    return f"{info.removesuffix('.dist-info/WHEEL')}-{tag}.whl", zipped(files)


def zipped(files: Mapping[str, bytes]) -> bytes:
    """Returns a zip archive that does not depend on the files' times, owners or order."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # Unix
            method = zipfile.ZIP_STORED if name.endswith(".whl") else zipfile.ZIP_DEFLATED
            archive.writestr(entry, content, method)
    return buffer.getvalue()


def _tags(description: str) -> list[str]:
    return [line[5:].strip() for line in description.splitlines() if line.startswith("Tag: ")]


def _digest(content: bytes) -> str:
    return "sha256=" + urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def _belongs(path: str) -> bool:
    """Leaves out what differs with the way in which a library was installed."""
    top, _, rest = path.partition("/")
    if top == ".." or top.endswith(".data") or path.endswith(("/", ".pyc")):
        return False
    if top.endswith(".dist-info"):
        return rest in ("METADATA", "WHEEL", "entry_points.txt") or "licen" in rest.lower()
    return True


def _downloaded(name: str, version: str, platform: Platform) -> Path:
    """Downloads a wheel once, with pip, and so from the index that pip is set to use."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = caches / "torsion/wheels" / str(platform) / f"{name}-{version}"
    if not any(directory.glob("*.whl")):
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory) as scratch:
            argv = [
                *(sys.executable, "-m", "pip", "download", f"{name}=={version}", "--no-deps"),
                *("--only-binary=:all:", "--python-version", platform.python, "--dest", scratch),
                *(f"--platform={system}" for system in platform.systems),
            ]
            pip = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            if pip.returncode:
                why = pip.stderr.strip().rpartition("\n")[2]
                advice = f"try again, or put the wheel in {directory}"
                raise Failure(f"pip found no {name} {version} for {platform} ({why}); {advice}")
            for fetched in Path(scratch).glob("*.whl"):
                fetched.rename(directory / fetched.name)
    found = min(directory.glob("*.whl"))
    if not zipfile.is_zipfile(found):
        raise Failure(f"{found} is damaged; delete it, and try again")
    return found
