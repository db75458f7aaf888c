import shutil
import socket
import subprocess

import pytest
from msgspec.structs import replace

from tests.support.sshd import make_key
from torsion.admin.controller.site.keys import Keys
from torsion.admin.host.doctor.gather import socket_unit_error, stale_certificate
from torsion.admin.host.doctor.run_checks import CHECKS
from torsion.bus.probe import Stage, probe
from torsion.runtime.settings import Credential, load_settings


def test_the_probe_tells_a_wrong_credential_from_a_wrong_authority(start_cluster, tmp_path):
    settings = load_settings(start_cluster(nodes=1).dir / "server/torsion.toml")
    redis, other = settings.redis, tmp_path / "other.crt"
    assert probe(redis, settings.credential("host")).stage is Stage.ADMITTED
    assert probe(redis, None).stage is Stage.GREETED
    assert "rejects the credential" in probe(redis, Credential("host:localhost", "old")).error
    assert probe(replace(redis, ca_file=str(other)), None).stage is Stage.AUTHORITY
    other.write_text(Keys("another cluster's secret").tls_authority())
    assert probe(replace(redis, ca_file=str(other)), None).stage is Stage.CERTIFICATE


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="ssh-keygen is not installed")
def test_a_certificate_for_an_earlier_host_key_is_noticed(tmp_path):
    for name in ("authority", "old", "new"):
        make_key(tmp_path / name)
    argv = ["ssh-keygen", "-q", "-s", "authority", "-I", "n1", "-h", "old.pub"]
    subprocess.run(argv, cwd=tmp_path, check=True)
    certificate = tmp_path / "old-cert.pub"
    assert stale_certificate(tmp_path / "old.pub", certificate) == ""
    assert stale_certificate(tmp_path / "new.pub", certificate) == str(certificate)


def test_the_manual_explains_every_check(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/operators/troubleshooting.md").read_text()
    assert [name for name in ("ssh", *CHECKS) if f"| `{name}` |" not in manual] == []


def test_a_socket_unit_that_has_failed_or_lost_its_file_is_noticed(tmp_path):
    def error(load="loaded", active="active"):
        listen = f"Listen={tmp_path}/s (Stream)\nListen=127.0.0.1:15001 (Stream)\n"
        return socket_unit_error(f"{listen}LoadState={load}\nActiveState={active}\n")

    assert error() == f"{tmp_path}/s has been removed or replaced"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "s"))
    assert error() == error("not-found", "inactive") == ""
    assert error(active="failed") == "trqauthd.socket is not listening"
