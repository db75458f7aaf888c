"""A host's own files, which lie over the shared image and outlast a power cut."""

import os
import shutil
import uuid
from pathlib import Path

from testhosts import cache, ssh, uml, volume
from testhosts.host import Host
from testhosts.machine import LabError

_CGROUPS_UNIT = """\
[Unit]
Description=Make the cgroup v1 controllers writable, as they are outside a container
DefaultDependencies=no
Before=sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -ec 'findmnt -ln -t cgroup -o TARGET | xargs -rn1 mount -o remount,bind,rw'
"""
_CONTAINER_FILES = {
    "fstab": "/srv/home /home none bind 0 0\n",
    "systemd/system/writable-cgroups.service": _CGROUPS_UNIT,
    "systemd/system/sysinit.target.d/cgroups.conf": "[Unit]\nWants=writable-cgroups.service\n",
}


def exists(host: Host) -> bool:
    return (host.directory / "image").exists()


def ensure(host: Host, suite: str, own_volume: bool = False, own_kernel: bool = False) -> None:
    image = cache.image(suite)
    repository = cache.site_repository(suite) if own_kernel else cache.repository(suite)
    if exists(host):
        if (current := (host.directory / "repository").readlink()) != repository:
            raise LabError(f"{host.name} has {current}, not {repository}: destroy the hosts first")
        return
    if host.directory.exists():
        shutil.rmtree(host.directory)
    for name in ("changes", "work", "root"):
        (host.directory / name).mkdir(parents=True)
    system_files = uml.system_files(host, repository) if own_kernel else _CONTAINER_FILES
    _give_identity(host, host.directory / "changes", system_files)
    _admit_ansible(image, host.directory / "changes")
    if own_kernel:
        uml.create(host, suite)
    elif own_volume:
        volume.create(host)
    (host.directory / "repository").symlink_to(repository)
    (host.directory / "image").symlink_to(image)  # Last, as it marks the disk complete.


def _give_identity(host: Host, root: Path, system_files: dict[str, str]) -> None:
    files = {
        "hostname": f"{host.name}\n",
        "hosts": f"127.0.0.1 localhost\n127.0.1.1 {host.name}\n",  # As Debian's installer does.
        "machine-id": f"{uuid.uuid4().hex}\n",
        **system_files,
    }
    for name, text in files.items():
        (root / "etc" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "etc" / name).write_text(text)

    (root / "etc/ssh").mkdir()
    for kind in ("ecdsa", "ed25519"):
        ssh.generate_key(root / f"etc/ssh/ssh_host_{kind}_key", kind)
    public_key = (root / "etc/ssh/ssh_host_ed25519_key.pub").read_text()
    (host.directory / "known_hosts").write_text(f"{host.address} {public_key}")


def _admit_ansible(image: Path, root: Path) -> None:
    home = Path("var/lib", ssh.USER)
    (root / home / ".ssh").mkdir(parents=True)
    shutil.copy(ssh.PUBLIC_KEY, root / home / ".ssh/authorized_keys")
    account = (image / home).stat()
    for path in [root / home, *(root / home).rglob("*")]:
        os.chown(path, account.st_uid, account.st_gid)
