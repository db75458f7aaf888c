"""The machine's one set of test hosts, and who it belongs to."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from testhosts import cache, cgroups, disk, machine, network, power, ssh, uml, volume
from testhosts.host import Host, existing_hosts
from testhosts.machine import STATE, LabError

_OWNER = STATE / "owner"


def up(
    suites: dict[Host, str], owner: str, own_volumes: bool = False, own_kernels: bool = False
) -> None:
    """Create the hosts that are missing, boot those that are off, and wait for them all."""
    with machine.exclusive():
        _refuse_if_taken(owner)
        machine.install_missing_programs()
        if own_kernels:
            machine.install_missing_programs(uml.PACKAGE_OF_PROGRAM)
        with ThreadPoolExecutor() as pool:  # A build keeps only one core busy.
            list(pool.map(cache.disk if own_kernels else cache.repository, set(suites.values())))
        if not (_OWNER.exists() and network.switch_exists()):
            _start_afresh(owner)
        for host, suite in suites.items():
            disk.ensure(host, suite, own_volumes, own_kernels)
            power.switch_on(host)
        ssh.configure_client()
        for host in suites:
            power.wait_until_ready(host)


def power_on(host: Host) -> None:
    with machine.exclusive():
        power.switch_on(host)
        power.wait_until_ready(host)


def power_cut(host: Host) -> None:
    with machine.exclusive():
        power.require(host)
        power.cut(host)


def freeze(host: Host) -> None:
    """A container still accepts connections, and nothing answers them."""
    power.require_running(host)
    cgroups.set_frozen(host, True)


def thaw(host: Host) -> None:
    power.require_running(host)
    cgroups.set_frozen(host, False)


def partition(host: Host) -> None:
    """Cut it from the other hosts, but not from us."""
    power.require(host)
    network.partition(host)


def heal(host: Host) -> None:
    power.require(host)
    network.heal(host)


def replace(host: Host) -> None:
    """A bare machine takes its name and address."""
    with machine.exclusive():
        power.require(host)
        suite = (host.directory / "image").readlink().name.split("-")[1]
        own_volume, own_kernel = volume.exists(host), uml.exists(host)
        power.cut(host)
        shutil.rmtree(host.directory)
        disk.ensure(host, suite, own_volume, own_kernel)
        power.switch_on(host)
        power.wait_until_ready(host)


def destroy(owner: str | None = None) -> None:
    """Remove the hosts. Given an owner, refuse to remove anyone else's."""
    with machine.exclusive():
        if owner:
            _refuse_if_taken(owner)
        _remove_everything()


def _refuse_if_taken(owner: str) -> None:
    if _OWNER.exists() and (current := _OWNER.read_text()) != owner:
        raise LabError(
            f"the test hosts belong to {current}, and a machine has one set at a time: "
            "wait until it is done, or remove them with `molecule/hosts/lab destroy`"
        )


def _start_afresh(owner: str) -> None:
    _remove_everything()
    STATE.mkdir(mode=0o700)
    power.SHARED_HOME.mkdir()
    network.create_switch()
    ssh.create_client()
    _OWNER.write_text(owner)


def _remove_everything() -> None:
    _OWNER.unlink(missing_ok=True)  # If we are interrupted, the next `up` finishes the work.
    for host in existing_hosts():
        power.cut(host)
    network.remove_switch()
    if STATE.exists():
        shutil.rmtree(STATE)
