"""The command that receives a copied file, run through each login shell in place of ssh."""

import os
import pwd
import shutil
import stat

import pytest

from tests.support.cluster import open_folder
from tests.support.nodes import write_script
from tests.support.planting import plant, run_as
from torsion.mom.supervisor.files import transfers


@pytest.fixture(params=["sh", "bash", "tcsh"])
def send(request, users, shared):
    shell = shutil.which(request.param) or pytest.skip(f"{request.param} is not installed")
    account = pwd.getpwnam(users[0])
    become = f"setpriv --reuid {account.pw_uid} --regid {account.pw_gid} --clear-groups"
    ssh = write_script(shared / "ssh", f'for last; do :; done; exec {become} {shell} -c "$last"')
    (source := shared / "1.head.OU").write_text("secret\n")
    source.chmod(0o640)
    variables = {b"PBS_O_HOST": b"head", b"PATH": os.environb[b"PATH"]}
    copier = ("scp", "-rpB", "-S", str(ssh))
    return lambda path: transfers.send(copier, variables, bytes(source), b"head", bytes(path))


@pytest.fixture
def shared():
    with open_folder() as path:
        path.chmod(0o1777)
        yield path


def test_any_name_arrives_with_its_mode(send, shared):
    path = shared / 'it\'s "$HOME" `id` 100% \\n é!x *'
    assert send(path) is None
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("secret\n", 0o640)


def test_a_directory_takes_the_files_own_name_and_an_own_link_is_followed(send, shared, users):
    run_as(users[0], f"cd {shared}; mkdir logs; ln -s real out")
    send(shared / "logs")
    send(shared / "out")
    assert (shared / "logs/1.head.OU").read_text() == (shared / "real").read_text() == "secret\n"


@pytest.mark.parametrize("kind", ["file", "closed file", "link", "fifo", "hard link"])
def test_what_another_user_put_under_the_name_is_not_written_to(send, shared, users, kind):
    path, thesis = plant(kind, shared, *users[:2])
    kept = send(path)
    copy = shared / os.fsdecode(kept.removeprefix(b"head:")) if kept else path
    assert (copy.owner(), copy.read_text()) == (users[0], "secret\n")
    assert thesis.read_text() == "thesis\n"
    assert (kept is None) == (kind == "hard link")


def test_a_missing_directory_fails_with_the_cause(send, shared):
    with pytest.raises(transfers.TransferFailed, match="No such file"):
        send(shared / "none/out")
