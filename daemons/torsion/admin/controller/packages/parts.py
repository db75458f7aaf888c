"""Which code and libraries go into which package, and so onto which host."""

from collections.abc import Collection
from dataclasses import dataclass, field

from torsion.admin.controller.site.description import Host, Site

COMMON = "common"
CONTROLLER_ONLY = "admin/controller"  # No package has this directory.


@dataclass(frozen=True)
class PackagePart:
    directories: tuple[str, ...] = ()  # under torsion/; the common part has all that no part names
    libraries: tuple[str, ...] = ()  # what these require comes with them
    programs: dict[str, str] = field(default_factory=dict)  # each with the module of its main()


PARTS = {
    COMMON: PackagePart(
        libraries=("hiredis", "msgspec", "psutil", "redis"),
        programs={"bin/torsion": "torsion.admin.cli", "sbin/trqauthd": "torsion.authd.__main__"},
    ),
    "clients": PackagePart(("admin/host/report",), ("rich",)),
    "mom": PackagePart(("mom",), ("nvidia-ml-py",), {"sbin/pbs_mom": "torsion.mom.__main__"}),
    "server": PackagePart(
        ("server", "sched", "admin/head", "admin/chores"),
        programs={
            "sbin/pbs_server": "torsion.server.__main__",
            "sbin/pbs_sched": "torsion.sched.__main__",
        },
    ),
    "web": PackagePart(
        ("web",),
        ("fastapi", "prometheus-client", "uvicorn"),
        {"sbin/torsion_web": "torsion.web.__main__"},
    ),
}
PACKAGES = {
    "server": (COMMON, "clients", "server", "web"),
    "mom": (COMMON, "mom"),
    "clients": (COMMON, "clients"),
}
ON_REQUEST = ("web",)


def part_of(path: str) -> str | None:
    """Returns the part that has a file under torsion/, or None if only the controller has it."""
    if path.startswith(f"{CONTROLLER_ONLY}/"):
        return None
    for name, part in PARTS.items():
        if any(path.startswith(f"{directory}/") for directory in part.directories):
            return name
    return COMMON


def parts_for(site: Site, host: Host, is_client: bool) -> list[str]:
    needs = {
        COMMON: True,
        "clients": is_client or host.serves,
        "mom": host.computes,
        "server": host.serves,
        "web": host.serves and site.web.enabled,
    }
    return [part for part, needed in needs.items() if needed]


def packages_for(parts: Collection[str]) -> list[str]:
    """Returns the fewest packages that carry all of these parts."""
    names = [name for name in ("server", "mom") if name in parts]
    if "server" not in names and ("clients" in parts or not names):
        names.append("clients")
    return names
