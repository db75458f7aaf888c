"""The inventory's settings for mounts, LDAP, the firewall, Lmod and mail."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from msgspec.structs import replace

from torsion.admin.controller.inventory.values import Fields, Mistakes, Value
from torsion.admin.controller.site.description import SENDMAIL, Host
from torsion.admin.controller.site.services import Ldap, MailRelay, Mount, Services

_SERVER = r"(?:\w[\w.-]*|\[[0-9A-Fa-f:.]+\])"
_PLAIN_PATH = r"(?:/(?!\.\.?(?:/|$))[\w.-]+)+"
_PORTS = range(1, 65536)
_LDAP_DETAILS = ("base", "domain", "ca", "bind_dn", "password", "options")
_NEEDS = (
    *((f"pbs_ldap_{name}", "pbs_ldap_uri") for name in _LDAP_DETAILS),
    ("pbs_ldap_uri", "pbs_ldap_base"),
    ("pbs_ldap_bind_dn", "pbs_ldap_password"),
    ("pbs_ldap_password", "pbs_ldap_bind_dn"),
    *((f"pbs_mail_relay_{name}", "pbs_mail_relay") for name in ("ca", "user", "password")),
    ("pbs_mail_relay_user", "pbs_mail_relay_password"),
    ("pbs_mail_relay_password", "pbs_mail_relay_user"),
    ("pbs_module_path", "pbs_lmod"),
)
# Each host needs its own copy of these.
_LOCAL_DIRECTORIES = (
    "/opt/torsion",
    "/var/spool/torque",
    "/var/lib/torsion",
    "/var/lib/torsion-redis",
    "/etc",
    "/run",
)
# site.yml tries these settings before it applies them, so they have variables of their own.
_SSSD_OPTIONS = {
    "ldap_uri": "pbs_ldap_uri",
    "ldap_search_base": "pbs_ldap_base",
    "ldap_id_use_start_tls": "pbs_ldap_tls",
    "ldap_tls_reqcert": "pbs_ldap_ca",
    "ldap_tls_cacert": "pbs_ldap_ca",
    "ldap_default_bind_dn": "pbs_ldap_bind_dn",
    "ldap_default_authtok": "pbs_ldap_password",
}


def read_services(cluster: Fields, directory: Path, shared_home: bool) -> Services:
    """`directory` is the inventory's, where the paths of certificates start."""
    cluster.require(_NEEDS)
    return Services(
        mounts=_mounts(cluster, shared_home),
        ldap=_ldap(cluster, directory) if "pbs_ldap_uri" in cluster.values else None,
        firewall=cluster.read("pbs_firewall", Value.flag, False),
        lmod=cluster.read("pbs_lmod", Value.flag, False),
        module_path=cluster.each("pbs_module_path", _module_directory),
        mail_relay=cluster.read("pbs_mail_relay", partial(_mail_relay, cluster, directory), None),
    )


def with_addresses(services: Services, hosts: Sequence[Host]) -> Services:
    """Names a file server among the hosts by its address, since mounts precede /etc/hosts."""
    return replace(services, mounts=tuple(_by_address(each, hosts) for each in services.mounts))


def _by_address(mount: Mount, hosts: Sequence[Host]) -> Mount:
    address = next((host.address for host in hosts if host.is_called(mount.server)), mount.server)
    server = f"[{address}]" if ":" in address else address
    return replace(mount, source=f"{server}:/{mount.source.partition(':/')[2]}")


def _mounts(cluster: Fields, shared_home: bool) -> tuple[Mount, ...]:
    mounts: list[Mount] = []
    entries = cluster.collection("pbs_mounts", Value.entries)
    for path in sorted(entries, key=PurePosixPath):
        with cluster.mistakes.noted():
            mount = _mount(path, entries[path], cluster.mistakes)
            if clash := _clash(PurePosixPath(mount.path), mounts, shared_home):
                raise entries[path].mistake(clash)
            mounts.append(mount)
    return tuple(mounts)


def _mount(path: str, value: Value, mistakes: Mistakes) -> Mount:
    if not re.fullmatch(f"{_PLAIN_PATH}/?", path, re.ASCII):
        raise value.mistake("name a mount by its absolute path, in letters, digits and -._")
    fields = Fields(value.data if isinstance(value.data, dict) else {"source": value}, mistakes)
    fields.admit_only(("source", "options", "autofs"), "setting of a mount")
    if "source" not in fields.values:
        raise value.mistake("give it a `source`, such as nas:/export/home")
    source = fields.values["source"].matching(
        rf"{_SERVER}:(?:/|(?:/[\w.+@=-]+)+/?|(?:/[\w.+@=-]+)*/&)",
        "write an NFS export as SERVER:/PATH, or as SERVER:/PATH/& for each of its directories",
    )
    mount = Mount(
        path.rstrip("/"),
        source if source.endswith(":/") else source.rstrip("/"),
        # A mount is tried until it works anyway. With bg, its failure would pass for success.
        ",".join(each for each in fields.each("options", _mount_option) if each != "bg"),
        fields.read("autofs", Value.flag, source.endswith("&")),
    )
    if mount.wildcard and not mount.autofs:
        raise value.mistake("only autofs can fill in the &; drop that, or set `autofs: true`")
    return mount


def _mount_option(value: Value) -> str:
    if value.text() == "noauto" or value.text().startswith("x-systemd."):
        raise value.mistake("that works only in /etc/fstab; to mount on demand, set `autofs: true`")
    return value.matching(r"\w[\w.:=-]*", "give options of nfs(5), such as vers=4.2,ro")


def _clash(path: PurePosixPath, earlier: Iterable[Mount], shared_home: bool) -> str:
    for local in map(PurePosixPath, _LOCAL_DIRECTORIES):
        if local.is_relative_to(path) or path.is_relative_to(local):
            return f"each host needs its own {local}; mount it elsewhere"
    if shared_home and path.is_relative_to("/home"):
        return "pbs_shared_home mounts the head's /home; switch that off, or mount it elsewhere"
    for other in earlier:
        if path == PurePosixPath(other.path):
            return f"{other.path} is listed twice; keep one"
        if other.autofs and path.is_relative_to(other.path):
            return f"it is beneath {other.path}, which autofs may unmount; mount it elsewhere"
    return ""


def _ldap(cluster: Fields, directory: Path) -> Ldap:
    return Ldap(
        uris=cluster.read("pbs_ldap_uri", _ldap_uris, ()),
        base=cluster.read("pbs_ldap_base", _distinguished_name, ""),
        domain=cluster.read("pbs_ldap_domain", _domain, ""),
        tls=_tls(cluster, "pbs_ldap"),
        ca=cluster.read("pbs_ldap_ca", partial(_certificates, directory), ""),
        bind_dn=cluster.read("pbs_ldap_bind_dn", Value.text, ""),
        password=cluster.read("pbs_ldap_password", Value.exact_text, ""),
        options=cluster.collection("pbs_ldap_options", _sssd_options),
    )


def _ldap_uris(value: Value) -> tuple[str, ...]:
    advice = "write it as ldap://HOST or ldaps://HOST, with :PORT if need be"
    pattern = rf"(?i)ldaps?://{_SERVER}(?::([0-9]{{1,5}}))?/?"
    if not value.words():
        raise value.mistake(advice)
    for each in value.words():
        given = re.fullmatch(pattern, each.text(), re.ASCII)
        if not given or int(given[1] or 1) not in _PORTS:
            raise each.mistake(advice)
    return tuple(each.text().lower().rstrip("/") for each in value.words())


def _distinguished_name(value: Value) -> str:
    if "=" not in value.text():
        raise value.mistake("write a distinguished name, such as dc=example,dc=org")
    return value.text()


def _domain(value: Value) -> str:
    return value.matching(r"\w[\w.-]*", "write what follows the @ in a name, such as example.org")


def _sssd_options(options: Value) -> dict[str, str]:
    lines = {}
    for name, value in options.entries().items():
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise value.mistake("name an option of sssd-ldap(5), such as ldap_schema")
        if variable := _SSSD_OPTIONS.get(name.lower()):
            raise Value(None, value.name, value.where).mistake(f"set {variable} instead")
        lines[name.lower()] = ", ".join(each.text() for each in value.items() or [value])
    return lines


def _tls(cluster: Fields, prefix: str) -> bool:
    tls = cluster.read(f"{prefix}_tls", Value.flag, True)
    if not tls and f"{prefix}_password" in cluster.values:
        advice = f"{prefix}_password would cross the network in the clear; drop one of the two"
        cluster.mistakes.add(cluster.values[f"{prefix}_tls"].mistake(advice))
    return tls


def _certificates(directory: Path, value: Value) -> str:
    """Returns only the file's certificates, so a private key beside them goes to no host."""
    path = value.file(directory)
    try:
        found = x509.load_pem_x509_certificates(path.read_text(encoding="utf-8-sig").encode())
    except OSError as error:
        raise value.mistake(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        advice = "convert a binary one with `openssl x509 -inform der`"
        raise value.mistake(f"{path} holds no certificate in PEM format; {advice}") from None
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in found)


def _module_directory(value: Value) -> str:
    advice = "write an absolute path, in letters, digits and -._+"
    return value.matching(r"(?:/[\w.+-]+)+/?", advice).rstrip("/")


def _mail_relay(cluster: Fields, directory: Path, value: Value) -> MailRelay:
    given = re.fullmatch(rf"({_SERVER}|\[\w[\w.-]*\])(?::([0-9]{{1,5}}))?", value.text(), re.ASCII)
    if value.boolean or not given or int(given[2] or 25) not in _PORTS:
        advice = "write it as HOST or HOST:PORT, such as smtp.example.org:587, or drop the line"
        raise value.mistake(advice)
    if "pbs_sendmail" in cluster.values and cluster.values["pbs_sendmail"].text() != SENDMAIL:
        raise value.mistake("pbs_sendmail names another program, which would get the mail")
    return MailRelay(
        host=given[1].strip("[]"),
        port=int(given[2] or 25),
        tls=_tls(cluster, "pbs_mail_relay"),
        ca=cluster.read("pbs_mail_relay_ca", partial(_certificates, directory), ""),
        user=cluster.read("pbs_mail_relay_user", _relay_user, ""),
        password=cluster.read("pbs_mail_relay_password", Value.exact_text, ""),
    )


def _relay_user(value: Value) -> str:
    return value.matching(r"[^\s:]+", "write the relay's login, with no blank or colon")
