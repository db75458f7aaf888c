"""A program that uses MPI is seen through the wrappers that people write."""

import shlex

import pytest

from torsion.mom.supervisor.processes.programs import uses_mpi


@pytest.mark.parametrize(
    ("command", "script", "expected"),
    [
        ("site/app", "", True),
        ("bash -lc 'cd . && site/app -x'", "", True),
        ("site/wrap", 'exec "$(dirname "$0")/app" "$@"', True),
        ("site/wrap", 'APP=site/app\nnumactl -l "$APP"', True),
        ("site/wrap", "site/inner", True),
        ("time -p site/wrap a b site/app", 'exec "$@"', True),
        ("site/wrap", "module load lammps\nlmp", True),
        ("site/wrap", "source ~/.profile\necho $SLURM_STEP_ID", False),
        ("site/wrap", "# site/app\nenv | grep SLURM; site/wrap", False),
        ("bash -c env", "", False),
    ],
)
def test_mpi_is_found_behind_shell_scripts(tmp_path, monkeypatch, command, script, expected):
    monkeypatch.chdir(tmp_path)
    (site := tmp_path / "site").mkdir()
    (site / "app").write_bytes(b"\x7fELF\0libmpi_mpifh.so.40\0")
    (site / "inner").write_text("#!/bin/sh\n$HERE/app\n")
    (site / "wrap").write_text(f"#!/usr/bin/env bash\n{script}\n")
    assert uses_mpi([word.encode() for word in shlex.split(command)], "/none") is expected
