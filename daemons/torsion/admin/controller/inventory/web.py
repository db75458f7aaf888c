"""The inventory's settings for the Job Manager and the REST API."""

from ipaddress import ip_network

from torsion.admin.controller.inventory.values import Fields, Value
from torsion.admin.controller.site.description import DEFAULT_WEB_PORT, Host, Web

_PAIR = ("pbs_web_certificate", "pbs_web_key")
_PROXY = ("pbs_web_proxy_addresses", "pbs_web_proxy_secret")
_NEEDS = (_PAIR, _PAIR[::-1], _PROXY, _PROXY[::-1], ("pbs_web_pam_group", "pbs_web_pam_service"))


def read_web(cluster: Fields, head: Host, redis_ports: set[int]) -> Web:
    enabled = cluster.read("pbs_web", Value.flag, False)
    port = cluster.number("pbs_web_port", 1, 65535, DEFAULT_WEB_PORT)
    if enabled and port in redis_ports:
        given = cluster.values.get("pbs_web_port") or cluster.values["pbs_redis_port"]
        whose = "Redis" if port == min(redis_ports) else "Sentinel, on the port after Redis's,"
        cluster.mistakes.add(given.mistake(f"{whose} and the web server need a port each"))
    cluster.require(_NEEDS)
    certificate, key = (cluster.read(name, Value.path, "") for name in _PAIR)
    url = cluster.read("pbs_web_url", _url, f"https://{head.names[0]}:{port}")
    return Web(
        *(enabled, port, url, certificate, key),
        pam_service=cluster.read("pbs_web_pam_service", _pam_service, ""),
        pam_group=cluster.read("pbs_web_pam_group", _group, ""),
        proxy_addresses=cluster.each("pbs_web_proxy_addresses", _network),
        proxy_secret=cluster.read("pbs_web_proxy_secret", Value.path, ""),
    )


def _pam_service(value: Value) -> str:
    return value.matching(r"/?[\w.-]+(?:/[\w.-]+)*", "name a file in /etc/pam.d, such as sshd")


def _group(value: Value) -> str:
    return value.matching(r"[\w.-]+", "name one group, such as shadow")


def _network(value: Value) -> str:
    try:
        return str(ip_network(value.text()))
    except ValueError:
        raise value.mistake("write an address or a network, such as 10.0.0.0/28") from None


def _url(value: Value) -> str:
    advice = "write it as a browser takes it, such as https://head.example:8443"
    return value.matching(r"https://[\w.:\[\]-]+(?:/[\w./~-]*)?", advice).rstrip("/")
