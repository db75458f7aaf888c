"""A site directory, and a way to run the `torsion` verbs on it in this process."""

import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from torsion.admin import cli
from torsion.admin.controller.inventory.loading import load
from torsion.admin.controller.site.templates import Templates

HOSTS = "inventory/hosts.yml"


class VerbResult(NamedTuple):
    status: int
    out: str
    err: str


class SiteDirectory:
    def __init__(self, path, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys
        monkeypatch.chdir(path)
        monkeypatch.setattr("ansible.constants.DEFAULT_HOST_LIST", [HOSTS])
        assert self.torsion("init", ".").status == 0

    def torsion(self, *words):
        self._monkeypatch.setattr(sys, "argv", ["torsion", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return VerbResult(ended.value.code, *self._capsys.readouterr())

    def do(self, *words):
        said = self.torsion(*words)
        assert said.status == 0, said
        return said.out

    def refused(self, *words):
        """The message of a verb that must fail and leave every file alone."""
        before = self.files()
        said = self.torsion(*words)
        assert (said.status in (1, 2), self.files()) == (True, before), said
        return said.err

    def write(self, text, name=HOSTS):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())

    def read(self, name=HOSTS):
        return Path(name).read_bytes().decode()

    def files(self):
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def site(self):
        return load(None, look_up=()).site

    def apply_to(self, cluster):
        """Applies the inventory as site.yml does, and returns what differed."""
        for name in ("server.qmgr", "nodes"):
            (cluster.work / name).write_text(Templates("").render(f"{name}.j2", site=self.site()))
        return cluster.run("qmgr", "--apply", "server.qmgr", "--nodes", "nodes").stdout
