import pytest

from ansible_collections.torsion.cluster.plugins.module_utils import host, site_service
from ansible_collections.torsion.cluster.plugins.module_utils.journal import Journal


@pytest.fixture
def host_records(tmp_path, monkeypatch):
    """Moves what the modules record on a host into the test's directory."""
    monkeypatch.setattr(Journal.__init__, "__defaults__", (tmp_path / "journal",))
    monkeypatch.setattr(site_service, "RECORDS", tmp_path / "services")
    monkeypatch.setattr(host, "_MARKS", tmp_path / "marks")
