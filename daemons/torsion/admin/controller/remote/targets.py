"""How to reach one host."""

from dataclasses import dataclass, field


class Unreached(Exception):
    """The message is the cause. Neither it nor the fix names the host, unless it must."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.fix = fix


@dataclass(frozen=True)
class Become:
    method: str = "sudo"
    program: str = "sudo"
    user: str = "root"
    password: str = field(default="", repr=False)
    always: bool = False  # the inventory asks for it, and not only the playbooks


@dataclass(frozen=True)
class SshTarget:
    name: str
    address: str  # as ssh is given it, so it may be a name in ssh's configuration
    connection: str = "ssh"  # Ansible's plugin
    program: str = "ssh"
    arguments: tuple[str, ...] = ()  # all that Ansible would put before the address
    password: str = field(default="", repr=False)
    become: Become | None = None
