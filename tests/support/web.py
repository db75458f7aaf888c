"""A local cluster's torsion_web, as one user's programs reach it."""

import json
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import NamedTuple

from torsion.admin.controller.site.description import Host, Site
from torsion.admin.controller.site.description import Web as WebDescription
from torsion.admin.controller.site.keys import Keys
from torsion.client import Client


class Reply(NamedTuple):
    status: int
    headers: object
    content: bytes

    @property
    def json(self):
        return json.loads(self.content)


class Web:
    def __init__(self, cluster, user=None):
        self.cluster, self.user = cluster, user
        self.url = self.torsion("web", "url")
        self.token = self.torsion("token", "create")
        self.client = Client(self.url, self.token)

    def torsion(self, *words):
        return self.cluster.run("torsion", *words, user=self.user).stdout.strip()

    def link(self):
        """The secret of a new sign-in link."""
        return self.torsion("web", "login").partition("#login=")[2]

    def send(self, method, path, form=None, headers=None, body=None):
        """With the token, unless `headers` are given. A path with no first slash is the API's."""
        headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        if form is not None:
            body, headers = json.dumps(form), {"Content-Type": "application/json", **headers}
        connection = HTTPConnection(self.url.removeprefix("http://"), timeout=60)
        try:
            connection.request(method, path if path[0] == "/" else f"/api/v1/{path}", body, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
        finally:
            connection.close()


def keys_for(url):
    hosts = (Host("head", "127.0.0.1", serves=True),)
    return Keys("s" * 32).web(Site("head", hosts, {}, {}, web=WebDescription(True, 1, url)))


@contextmanager
def behind_tls(cluster, directory, certificate, key, program=(sys.executable, "-m", "torsion.web")):
    """A second torsion_web for the cluster."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    for name, text in {"crt": certificate, "key": key}.items():
        (directory / name).write_text(text + "\n")
    settings = (cluster.dir / "server/torsion.toml").read_text()
    settings = re.sub("(?m)^home = .*", f'home = "{directory}"', settings.partition("[web]")[0])
    (directory / "toml").write_text(
        f'{settings}[web]\nurl = "https://127.0.0.1:{port}"\nport = {port}\n'
        f'address = "127.0.0.1"\ncertificate = "{directory}/crt"\nkey = "{directory}/key"\n'
    )
    argv = [*program, "--config", directory / "toml"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            yield daemon, f"https://127.0.0.1:{port}"
        finally:
            daemon.terminate()
