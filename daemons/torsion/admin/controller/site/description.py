"""The description of a cluster for the templates, from an inventory or from `torsion local`."""

import math

import msgspec

from torsion.admin.controller.site.services import Mount, Services
from torsion.formats.torque.mom_config import parse_mom_config
from torsion.runtime.settings import LibtorqueSettings

BATCH_PORT = 15001  # libtorque dials this unless the server's name gives a port
_SPARE_BATCH_PORT = 15005
DEFAULT_REDIS_PORT = 15001  # the port that firewalls of Torque sites already leave open
DEFAULT_WEB_PORT = 8443
SENDMAIL = "/usr/sbin/sendmail"
JOB_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
_HOSTS_A_STEP = 5000


class Host(msgspec.Struct, frozen=True):
    name: str
    address: str
    aliases: tuple[str, ...] = ()
    serves: bool = False
    computes: bool = False
    np: int = 1
    gpus: int = 0
    properties: tuple[str, ...] = ()
    attributes: dict[str, str] = {}  # its resources_available and rules, as qmgr takes them
    mom_options: tuple[tuple[str, str], ...] = ()
    job_environment: dict[str, str] = {}
    mom_scripts: dict[str, str] = {}  # the content of each, by its name in mom_priv
    ssh_needs_job: bool = False
    ssh_admins: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    mpi: tuple[str, ...] = ()
    hide_local_home: bool = False
    undelivered_keep_days: int = 0
    login: str = ""  # the account that Ansible uses
    submits: bool = False  # it is in pbs_clients
    apptainer: str = ""  # its package, if the host is to have it

    @property
    def tmpdir(self) -> str:
        """The site's directory for jobs' temporary files, if it has named one."""
        lines = "\n".join(f"${name} {value}" for name, value in self.mom_options)
        return parse_mom_config(lines.encode(), "pbs_mom_config").tmpdir

    @property
    def names(self) -> list[str]:
        """Every spelling, with a full name first, as /etc/hosts wants them."""
        spellings = dict.fromkeys((self.name, *self.aliases))
        return sorted(spellings, key=lambda name: "." not in name)

    @property
    def nfs_options(self) -> str:
        """Where people submit, NFS must not remember that a job's output did not exist yet."""
        return "hard,nosuid,nodev" + ",lookupcache=positive" * (self.serves or self.submits)

    def is_called(self, name: str) -> bool:
        return name.lower() in (self.name.lower(), *self.aliases, self.address)

    def has_own(self, mount: Mount) -> bool:
        """Whether it is the file server, and has the directory at the same path."""
        return self.is_called(mount.server) and mount.export == mount.path


class User(msgspec.Struct, frozen=True):
    """An empty field gets the host's default in a new account, and is not changed in an old one."""

    name: str
    uid: int
    group: str = ""
    home: str = ""
    shell: str = ""
    comment: str = ""
    groups: tuple[str, ...] = ()
    ssh_keys: tuple[str, ...] = ()


class Web(msgspec.Struct, frozen=True):
    """The Job Manager and the REST API, on each head."""

    enabled: bool = False
    port: int = DEFAULT_WEB_PORT
    url: str = ""  # as a browser is given it, with no slash at the end
    certificate: str = ""  # with `key`, the site's own files on the head
    key: str = ""
    pam_service: str = ""
    pam_group: str = ""
    proxy_addresses: tuple[str, ...] = ()
    proxy_secret: str = ""  # a file on the head


class Site(msgspec.Struct, frozen=True):
    server_name: str
    hosts: tuple[Host, ...]
    settings: dict[str, str]  # the server's attributes, as qmgr takes them
    queues: dict[str, dict[str, str]]
    objects: dict[str, dict[str, dict[str, str]]] = {}  # as in `ServerSettings.objects`
    users: tuple[User, ...] = ()
    groups: dict[str, int] = {}  # each with its gid
    shared_dirs: tuple[str, ...] = ()
    qsub_options: dict[str, str] = {}  # torque.cfg
    superusers: tuple[str, ...] = ("root",)
    redis_port: int = DEFAULT_REDIS_PORT
    sendmail: str = SENDMAIL
    log_keep_days: int = 30
    shared_home: bool = False
    chrony: bool = False
    time_servers: tuple[str, ...] = ()
    local_accounts: bool = True
    slurm_commands: bool = True
    web: Web = Web()
    services: Services = Services()
    libtorque: LibtorqueSettings | None = None  # only in a local cluster

    @property
    def batch_port(self) -> int:
        """The port on loopback at which trqauthd serves libtorque."""
        if self.libtorque:
            return self.libtorque.port
        redis_is_there = self.server.address in ("127.0.0.1", "localhost")
        return _SPARE_BATCH_PORT if redis_is_there and self.redis_port == BATCH_PORT else BATCH_PORT

    @property
    def batch_address(self) -> str:
        return "localhost" if self.batch_port == BATCH_PORT else f"localhost:{self.batch_port}"

    @property
    def server(self) -> Host:
        return next(host for host in self.hosts if host.serves)

    @property
    def servers(self) -> list[Host]:
        return [host for host in self.hosts if host.serves]

    @property
    def replicated(self) -> bool:
        return len(self.servers) > 1

    @property
    def sentinel_port(self) -> int:
        return self.redis_port + 1

    @property
    def redis_clients(self) -> int:
        """Each host uses four connections. This grows in steps, as a change restarts Redis."""
        return 6 * _HOSTS_A_STEP * math.ceil(len(self.hosts) / _HOSTS_A_STEP)

    @property
    def nodes(self) -> list[Host]:
        return [host for host in self.hosts if host.computes]

    def host(self, name: str) -> Host:
        return next(host for host in self.hosts if host.name == name)
