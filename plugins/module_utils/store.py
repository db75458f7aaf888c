"""The paths of a head's data, and access to its Redis and Sentinel as their administrator."""

from __future__ import annotations

from pathlib import Path
from typing import Any

SETTINGS = Path("/etc/torsion")
DATA = Path("/var/lib/torsion-redis")
SERVER_FILES = Path("/var/spool/torque/server_priv")
ACCOUNTING = SERVER_FILES / "accounting"
ACCOUNTING_GAP = SERVER_FILES / "accounting-gap"  # pbs_server's note that it has missed records
PYTHON = "/opt/torsion/current/venv/bin/python"
# torsion.bus.launch uses these files when there are three heads.
ROLE_FILES = (DATA / "redis.conf", DATA / "sentinel.conf")


def is_replicated() -> bool:
    path = SETTINGS / "torsion.toml"
    return path.exists() and "\nsentinel_port = " in path.read_text()


def has_store() -> bool:
    return any(DATA.glob("appendonlydir/*.manifest"))


def redis_cli(
    module: Any, *arguments: str, commands: str | None = None, kind: str = "redis"
) -> str:
    """Without `arguments`, it runs the `commands`, one a line, and returns a line for each."""
    output, problem = _run(module, kind, arguments, commands)
    if problem:
        module.fail_json(f"{kind.title()} does not serve ({problem}); run site.yml on this head")
    return output


def is_stopped(module: Any, kind: str) -> bool:
    """A frozen process does not count as stopped, since it would wake with its old users."""
    return "Connection refused" in _run(module, kind, ("PING",), seconds=5)[1]


def replication(module: Any) -> dict[str, str]:
    """Returns the fields of INFO replication, or none if Redis does not answer."""
    lines = _run(module, "redis", ("INFO", "replication"), seconds=3)[0].splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def sentinel_view(module: Any) -> dict[str, str]:
    """Returns what Sentinel knows of the primary, or nothing if it does not answer."""
    words = _run(module, "sentinel", ("SENTINEL", "MASTER", "torsion"), seconds=3)[0].split("\n")
    return {words[place]: words[place + 1] for place in range(0, len(words) - 1, 2)}


def forget_role(module: Any) -> None:
    """Prepares for a new store. Sentinel is stopped first, or it would rewrite its file."""
    module.run_command(["systemctl", "disable", "--now", "torsion-sentinel"])
    module.run_command(["systemctl", "stop", "torsion-redis"])
    for path in ROLE_FILES:
        path.unlink(missing_ok=True)


def _run(
    module: Any,
    kind: str,
    arguments: tuple[str, ...],
    commands: str | None = None,
    seconds: int = 0,
) -> tuple[str, str]:
    """Returns the output of redis-cli, and the error if there was one."""
    lines = (SETTINGS / f"redis/{kind}.conf").read_text().splitlines()
    settings = dict(line.split(maxsplit=1) for line in lines if " " in line)
    password = (SETTINGS / "secrets/redis-admin").read_text().strip().partition("=")[2]
    argv = [
        *("timeout", str(seconds)),  # 0 means no limit
        *("redis-cli", "--tls", "--cacert", str(SETTINGS / "ca.crt"), "--user", "admin"),
        *("-h", settings["bind"].split()[0], "-p", settings["tls-port"], "--raw", *arguments),
    ]
    status, output, stderr = module.run_command(
        argv, data=commands, environ_update={"REDISCLI_AUTH": password}
    )
    if status or "AUTH failed" in stderr or "Could not connect" in stderr:
        return "", stderr.strip().rpartition("\n")[2] or "it does not answer"
    return str(output), ""
