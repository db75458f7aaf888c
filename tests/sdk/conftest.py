"""Both SDKs reach a local cluster as a desktop would: over TLS, with the cluster's authority."""

import shutil

import psutil
import pytest

from tests.support.cluster import open_folder, until
from tests.support.paths import CHECKOUT
from tests.support.web import Web, behind_tls, keys_for

QUIET = {
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
    "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
    "DOTNET_NOLOGO": "1",
    "NO_COLOR": "1",
    "POWERSHELL_TELEMETRY_OPTOUT": "1",
    "POWERSHELL_UPDATECHECK": "Off",
}


@pytest.fixture(scope="module")
def desktop(cluster):
    """The desktop's environment. The nodes have the pricer in $APPS, a share on Windows."""
    keys = keys_for("https://head.example")
    shutil.copy(CHECKOUT / "examples/asian_options", cluster.work)
    cluster.qmgr(rf'set server path_map += "\\head\Applications={cluster.work}"')
    with (
        open_folder() as folder,
        behind_tls(cluster, folder, keys.certificate(), keys.key()) as (daemon, url),
    ):
        (folder / "ca.crt").write_text(keys.authority(), "utf-8-sig", newline="\r\n")
        (folder / "other.crt").write_text(keys_for("https://other.example").certificate())
        until(psutil.Process(daemon.pid).net_connections)
        yield QUIET | {
            "APPS": str(cluster.work),
            "HOME": str(folder),
            "TORSION_URL": url,
            "TORSION_TOKEN": Web(cluster).token,
            "TORSION_CA_FILE": str(folder / "ca.crt"),
        }
