"""The directories in which a host keeps Torsion's files."""

import msgspec


class Layout(msgspec.Struct, frozen=True):
    """Where a host keeps things. The defaults are those of an installed host."""

    settings: str = "/etc/torsion"
    secrets: str = "/etc/torsion/secrets"
    home: str = "/var/spool/torque"
    socket: str = "/run/torsion/trqauthd.sock"
    commands: str = "/opt/torsion/current/bin"
    redis_settings: str = "/etc/torsion/redis"
    redis_data: str = "/var/lib/torsion-redis"
