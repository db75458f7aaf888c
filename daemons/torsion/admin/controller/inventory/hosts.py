"""The hosts of an inventory."""

import ipaddress
import re
import socket
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from torsion.admin.controller.inventory.accounts import account_name
from torsion.admin.controller.inventory.values import Fields, Mistake, Mistakes, Value
from torsion.admin.controller.inventory.variables import (
    CLIENTS,
    NODES,
    NODES_FILE_SPELLINGS,
    SERVERS,
    Entry,
)
from torsion.admin.controller.site.description import JOB_ENVIRONMENT, Host
from torsion.admin.controller.site.services import Services
from torsion.formats.torque.mom_config import parse_mom_config
from torsion.model.cluster.hostnames import short_name
from torsion.model.errors import did_you_mean

HOST_NAME = r"(?![0-9.]+$)[A-Za-z0-9][\w-]{0,62}(?:\.[A-Za-z0-9][\w-]{0,62})*"
HOST_NAME_ADVICE = "a host's name has letters, digits, dots and hyphens, and is no address"
_LABEL = "[A-Za-z0-9_][A-Za-z0-9_.-]*"
_MPI = ("openmpi", "mpich")
MOM_SCRIPTS = (
    "prologue", "prologue.user", "prologue.parallel", "prologue.user.parallel",
    "epilogue", "epilogue.user", "epilogue.parallel", "epilogue.user.parallel",
    "epilogue.precancel", "node_check",
)  # fmt: skip
_NODE_CHECK = ("node_check_script", "/var/spool/torque/mom_priv/node_check")


@dataclass(frozen=True)
class HostReader:
    """Reads one host at a time, with the settings that all hosts share."""

    mistakes: Mistakes
    domain: str
    shared_dirs: tuple[str, ...]
    services: Services
    alone: bool  # whether the cluster is one machine
    directory: Path  # the inventory's, where the paths of scripts start
    look_up: Container[str] | None  # the hosts whose names are resolved; None for all

    def read(self, entry: Entry) -> Host:
        fields = Fields(self._respelled(entry), self.mistakes)
        if not re.fullmatch(HOST_NAME, entry.name, re.ASCII):
            advice = f"{HOST_NAME_ADVICE}; name it, and put its address in ansible_host"
            self.mistakes.add(Mistake(f"{entry.where}: host {entry.name!a}: {advice}"))
        if NODES in entry.groups and "pbs_np" not in fields.values:
            advice = "set pbs_np, on the host or on a group, to the number of its job slots"
            self.mistakes.add(Mistake(f"{entry.where}: {entry.name} is in {NODES}: {advice}"))
        aliases = fields.each("pbs_aliases", lambda v: v.matching(HOST_NAME, HOST_NAME_ADVICE))
        full = [f"{entry.name}.{self.domain}"] if self.domain and "." not in entry.name else []
        spellings = dict.fromkeys(n.lower() for n in (*full, short_name(entry.name), *aliases))
        scripts = fields.collection("pbs_mom_scripts", self._scripts)
        host = Host(
            name=entry.name,
            address=self._address(entry, fields),
            aliases=tuple(name for name in spellings if name != entry.name.lower()),
            serves=SERVERS in entry.groups,
            computes=NODES in entry.groups,
            np=fields.number("pbs_np", 1, 65536, 1),
            gpus=fields.number("pbs_gpus", 0, 1024, 0),
            properties=fields.each(
                "pbs_properties", lambda v: v.matching(_LABEL, "use letters, digits and -._")
            ),
            mom_options=(
                *([_NODE_CHECK] if "node_check" in scripts else []),
                *fields.collection("pbs_mom_config", self._mom_options),
            ),
            job_environment=JOB_ENVIRONMENT | fields.collection("pbs_job_environment", _variables),
            mom_scripts=scripts,
            # People log in to a server or a client in order to submit.
            ssh_needs_job=fields.read("pbs_ssh_needs_job", Value.flag, False)
            and entry.groups.isdisjoint((SERVERS, CLIENTS)),
            ssh_admins=fields.each("pbs_ssh_admins", account_name),
            packages=fields.each(
                "pbs_packages", lambda v: v.matching(r"\w[\w.+-]*", "give a package's bare name")
            ),
            mpi=fields.each("pbs_mpi", _mpi),
            hide_local_home=fields.read("pbs_hide_local_home", Value.flag, False),
            undelivered_keep_days=fields.number("pbs_undelivered_keep_days", 0, 36500, 0),
            login=fields.read("ansible_user", Value.text, ""),
            submits=CLIENTS in entry.groups,
            apptainer=_apptainer(fields),
        )
        implied = *self._storage_options(host), *self._service_checks(host)
        return replace(host, mom_options=(*implied, *host.mom_options))

    def _respelled(self, entry: Entry) -> dict[str, Value]:
        values = dict(entry.variables)
        for short, name in NODES_FILE_SPELLINGS.items():
            if short in values and NODES in entry.groups:
                if name in values:
                    advice = f"it means {name}, which {values[name].where} sets; use one spelling"
                    self.mistakes.add(values[short].mistake(advice))
                values[name] = values[short]
        return values

    def _address(self, entry: Entry, fields: Fields) -> str:
        given = fields.values.get("pbs_address")
        if self.alone and not given:
            return "127.0.0.1"
        source = (
            given or fields.values.get("ansible_host") or Value(entry.name, "host", entry.where)
        )
        advice = f"set pbs_address to the IP address at which the other hosts reach {entry.name}"
        with self.mistakes.noted():
            text, asked = source.text(), self.look_up is None or entry.name in self.look_up
            if not asked and text != "localhost" and re.fullmatch(HOST_NAME, text):
                return text.lower()
            address = _ip_address(text)
            if not address or address.is_unspecified or (address.is_loopback and not self.alone):
                fault = f"it is {address}, which is not for other hosts" if address else None
                raise source.mistake(f"{fault or 'it is no known address'}; {advice}")
            return str(address)
        return ""

    def _storage_options(self, host: Host) -> list[tuple[str, str]]:
        """A node with a `shared_dir` is out of service while nothing is mounted there."""
        # A head may be the file server of a directory that the site mounts itself.
        mounted = dict.fromkeys(self.shared_dirs, not host.serves)
        mounted |= {each.path: not host.has_own(each) for each in self.services.mounts}
        watched = [("shared_dir", path) for path in mounted if mounted[path]]
        if self.alone:
            return [("usecp", "*:/ /"), *watched]
        return [("usecp", f"*:{path} {path}") for path in mounted if not mounted[path]] + watched

    def _service_checks(self, host: Host) -> list[tuple[str, str]]:
        """With these options a node notices that the file server or the directory is down."""
        mounts = (each for each in self.services.mounts if not host.has_own(each))
        checks = [("shared_dir", each.probe) for each in mounts if each.wildcard]
        if self.services.ldap:
            checks.append(("sssd_domain", self.services.ldap.sssd_domain))
        return checks

    def _mom_options(self, config: Value) -> list[tuple[str, str]]:
        options = []
        for name, values in config.entries().items():
            for value in values.items() or [values]:
                with self.mistakes.noted(value):
                    option = (name.removeprefix("$"), value.text())
                    _check_mom_option(*option)
                    options.append(option)
        return options

    def _scripts(self, scripts: Value) -> dict[str, str]:
        contents = {}
        for name, value in scripts.entries().items():
            with self.mistakes.noted(value):
                if name not in MOM_SCRIPTS:
                    raise value.mistake(f"there is no such script{did_you_mean(name, MOM_SCRIPTS)}")
                path = value.file(self.directory)
                try:
                    contents[name] = path.read_text(encoding="utf-8-sig")
                except OSError as error:
                    raise value.mistake(f"cannot read {path}: {error.strerror}") from None
                if not contents[name].startswith("#!"):
                    raise value.mistake("start the script with a line such as #!/bin/sh")
        return contents


def check_distinct(entries: Sequence[Entry], hosts: Sequence[Host], mistakes: Mistakes) -> None:
    owners: dict[str, str] = {}
    for entry, host in zip(entries, hosts, strict=True):
        for name in filter(None, (host.name.lower(), *host.aliases, host.address)):
            if (owner := owners.setdefault(name, host.name)) != host.name:
                variable = "pbs_address" if name == host.address else "pbs_aliases"
                where = entry.variables[variable].where if variable in entry.variables else ""
                clash = f"{name} would mean both {owner} and {host.name}"
                mistakes.add(Mistake(f"{where or entry.where}: {clash}; give each its own"))


def _ip_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(text)
    # The resolver would read 10.1.1 and 10.1.1.010 as other addresses than were meant.
    if re.fullmatch(HOST_NAME, text):
        with suppress(OSError, UnicodeError):
            return ipaddress.ip_address(socket.gethostbyname(text))
    return None


def _mpi(value: Value) -> str:
    if value.text().lower() not in _MPI:
        raise value.mistake(f"choose among {', '.join(_MPI)}; name any other in pbs_packages")
    return value.text().lower()


def _apptainer(fields: Fields) -> str:
    pattern = r"\w[\w.+-]*|(?:https://|/)\S+\.(?:deb|rpm)"
    advice = "give a package's bare name, or the https URL or absolute path of a .deb or .rpm"
    package = fields.read("pbs_apptainer_package", lambda v: v.matching(pattern, advice), "")
    return (package or "apptainer") if fields.read("pbs_apptainer", Value.flag, False) else ""


def _check_mom_option(name: str, value: str) -> None:
    try:
        complaints = parse_mom_config(f"${name} {value}".encode(), "").warnings
    except ValueError as error:
        complaints = (str(error).removeprefix(f":1: ${name.lower()} {value}: "),)
    if complaints:
        raise ValueError(complaints[0].removeprefix(":1: "))


def _variables(environment: Value) -> dict[str, str]:
    for name, value in environment.entries().items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise value.mistake("a variable's name has only letters, digits and _")
    return {name: value.exact_text() for name, value in environment.entries().items()}
