"""The files through which a real host serves libtorque."""

from configparser import ConfigParser

import pytest

from torsion.admin.controller.site.description import Host, Site
from torsion.admin.controller.site.templates import Templates


def rendered(template, address="192.0.2.1"):
    head = Host("head", address, serves=True)
    return Templates("").render(template, site=Site("head", (head,), {}, {}), host=head)


def unit_of(template):
    unit = ConfigParser(strict=False)
    unit.read_string(rendered(template))
    return unit


def test_the_socket_is_held_from_boot_and_its_service_restarts_with_it():
    socket, service = unit_of("trqauthd.socket.j2"), unit_of("trqauthd.service.j2")
    assert socket["Install"]["WantedBy"] == "sockets.target"
    assert service["Unit"]["PartOf"] == service["Service"]["Sockets"] == "trqauthd.socket"
    assert socket["Socket"]["RemoveOnStop"] == "yes"


@pytest.mark.parametrize(
    ("redis", "port", "name"),
    [("192.0.2.1", 15001, "localhost"), ("127.0.0.1", 15005, "localhost:15005")],
)
def test_libtorque_dials_the_sockets_port_which_is_never_that_of_redis(redis, port, name):
    assert f"\nListenStream=127.0.0.1:{port}\n" in rendered("trqauthd.socket.j2", redis)
    assert rendered("server_name.j2", redis) == f"{name}\n"
