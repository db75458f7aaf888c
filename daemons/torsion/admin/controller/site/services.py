"""The services of a site that site.yml sets up if the inventory asks for them."""

import msgspec

WILDCARD = "/&"  # in an autofs map, it stands for the directory that was asked for


class Mount(msgspec.Struct, frozen=True):
    path: str
    source: str  # SERVER:/PATH
    options: str = ""
    autofs: bool = False

    @property
    def server(self) -> str:
        return self.source.partition(":/")[0].strip("[]")

    @property
    def export(self) -> str:
        return "/" + self.source.removesuffix(WILDCARD).partition(":/")[2]

    @property
    def wildcard(self) -> bool:
        """Whether each subdirectory is a mount of its own."""
        return self.source.endswith(WILDCARD)

    @property
    def probe(self) -> str:
        """The path at which a wildcard's whole export is mounted, for pbs_mom to check.

        autofs itself answers for `path`, even while the file server hangs.
        """
        return f"{self.path}/.server"

    @property
    def unit(self) -> str:
        """The name that systemd demands for the mount unit of this path."""
        escaped = self.path[1:].replace("-", r"\x2d").replace("/", "-")
        return (r"\x2e" + escaped[1:] if escaped[0] == "." else escaped) + ".mount"

    @property
    def file(self) -> str:
        """The file on the host that describes it: an autofs map or a mount unit."""
        if self.autofs:
            return "/etc/auto.torsion" + self.path.replace("/", "+")
        return f"/etc/systemd/system/{self.unit}"


class Ldap(msgspec.Struct, frozen=True):
    uris: tuple[str, ...]
    base: str
    domain: str = ""  # with it, names are NAME@DOMAIN
    tls: bool = True
    ca: str = ""  # certificates in PEM; without them the system's apply
    bind_dn: str = ""
    password: str = ""
    options: dict[str, str] = {}  # further lines of SSSD's domain section

    @property
    def sssd_domain(self) -> str:
        return self.domain or "ldap"


class MailRelay(msgspec.Struct, frozen=True):
    host: str
    port: int = 25
    tls: bool = True
    ca: str = ""  # as in Ldap
    user: str = ""
    password: str = ""

    @property
    def next_hop(self) -> str:
        """The relay as Postfix spells it. The brackets keep it from looking for MX records."""
        return f"[{'ipv6:' if ':' in self.host else ''}{self.host}]:{self.port}"

    @property
    def implicit_tls(self) -> bool:
        """Whether TLS begins at once, as it does on the submissions port, and not by STARTTLS."""
        return self.port == 465


class Services(msgspec.Struct, frozen=True):
    mounts: tuple[Mount, ...] = ()  # each before those beneath it
    ldap: Ldap | None = None
    firewall: bool = False
    lmod: bool = False
    module_path: tuple[str, ...] = ()
    mail_relay: MailRelay | None = None
