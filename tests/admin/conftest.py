import pytest

from tests.support.site_directory import SiteDirectory


@pytest.fixture
def folder(tmp_path, monkeypatch, capsys):
    """The current directory, fresh from `torsion init`."""
    return SiteDirectory(tmp_path, monkeypatch, capsys)
