"""What a host's distribution calls things, and which of its packages the host needs."""

from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML

from torsion.admin.controller.site.description import Host, Site
from torsion.admin.controller.site.templates import COLLECTION
from torsion.model.errors import Failure

DIRECTORY = COLLECTION / "playbooks/distributions"


def distribution_of(facts: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the distribution's data, with its `name` and whether that release is `known`."""
    family, kind = facts["os_family"], facts["distribution"]
    name = f"{kind} {facts['distribution_version']}"
    data: dict[str, Any] = {}
    for stem in dict.fromkeys((family, f"{family}-{facts['distribution_major_version']}", kind)):
        if (path := DIRECTORY / f"{stem}.yml").is_file():
            data |= YAML(typ="safe").load(path)
    if not data:
        advice = "use Debian 12 or 13, Ubuntu 24.04 or the EL9 family, or run `torsion local up`"
        raise Failure(f"site.yml does not know {name}; {advice}")
    known = any(f"{name}.".startswith(f"{release}.") for release in data["releases"])
    return {**data, "name": name, "known": known}


def packages_of(data: Mapping[str, Any], site: Site, host: Host, is_client: bool) -> list[str]:
    """Returns all packages except chrony, which its role installs after configuring it."""
    keys = {
        "python_package": "python_package" in data,
        "redis_package": host.serves,
        "nfs_server_package": site.shared_home and host.serves and len(site.hosts) > 1,
        "nfs_client_package": site.shared_home and not host.serves,
    }
    uses = ("run", "build") if host.serves or is_client else ("run",)
    mpi = (name for each in host.mpi for use in uses for name in data["mpi_packages"][each][use])
    optional = (data[key] for key, needed in keys.items() if needed)
    return list(dict.fromkeys((*data["packages"], *optional, *mpi, *host.packages)))
