"""torsion_web never serves as root, although root may start it, as `torsion local up` does."""

import os
import pwd
import sys
from functools import cache

from msgspec.structs import replace

from torsion.runtime.daemon import WEB
from torsion.runtime.settings import Settings

_ACCOUNT = "nobody"


def leave_root(settings: Settings) -> Settings:
    """Becomes `nobody` if this is root, and returns settings whose paths work afterwards.

    Root's cluster, or Torsion's code, may lie below a directory that is closed to others, such as
    /root. So the directories that the daemon needs are opened first, and named by /proc/self/fd.
    """
    if os.geteuid() != 0:
        return settings
    account = pwd.getpwnam(_ACCOUNT)
    for name in (WEB.private, WEB.logs):
        directory = os.path.join(settings.home, name)
        os.makedirs(directory, exist_ok=True)
        os.chown(directory, account.pw_uid, account.pw_gid, follow_symlinks=False)
    packages = [getattr(module, "__path__", None) for module in list(sys.modules.values())]
    for directories in (sys.path, *packages):
        if isinstance(directories, list):
            directories[:] = map(_through_descriptor, directories)
    run, socket = os.path.split(settings.socket)
    home, socket = _through_descriptor(settings.home), f"{_through_descriptor(run)}/{socket}"
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    return replace(settings, home=home, socket=socket)


@cache
def _through_descriptor(directory: str) -> str:
    return (
        f"/proc/self/fd/{os.open(directory, os.O_PATH)}" if os.path.isdir(directory) else directory
    )
