"""The fork server imports little, because every supervisor is a copy of it."""

import subprocess

from torsion.mom.spool import lean_python


def test_the_fork_server_stays_lean():
    *command, code = lean_python("torsion.mom.supervisor.fork_server")
    listing = code.replace("main()", "print(*sys.modules)")
    loaded = subprocess.run([*command, listing], capture_output=True, text=True, check=True).stdout
    assert "msgspec" in loaded.split()
    assert not {"asyncio", "redis", "ssl", "subprocess", "threading"} & set(loaded.split())
