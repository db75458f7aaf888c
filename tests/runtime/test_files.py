import os
from contextlib import suppress

import pytest

from torsion.runtime.files import open_replacement, write_atomically


@pytest.mark.parametrize("name", ["state", "é" * 127])
def test_the_file_is_replaced_and_nothing_is_left_beside_it(tmp_path, name):
    path = tmp_path / name
    path.write_text("old")
    write_atomically(path, b"new", mode=0o640, owner=(os.getuid(), os.getgid()), fsync=True)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o640)
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_that_is_interrupted_leaves_the_old_file(tmp_path):
    path = tmp_path / "secret"
    path.write_text("old")
    with suppress(KeyboardInterrupt), open_replacement(path, mode=0o644) as file:
        file.write(b"half")
        assert os.fstat(file.fileno()).st_mode & 0o077 == 0
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_an_error_names_the_file_that_was_asked_for(tmp_path):
    path = tmp_path / "missing" / "state"
    with pytest.raises(FileNotFoundError) as raised:
        write_atomically(path, b"")
    assert raised.value.filename == str(path)
