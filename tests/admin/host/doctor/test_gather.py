import shutil
import subprocess

import pytest
from msgspec.structs import replace

from tests.support.sshd import make_key
from torsion.admin.controller.site.keys import Keys
from torsion.admin.host.doctor.gather import stale_certificate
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
