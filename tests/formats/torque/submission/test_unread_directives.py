"""A line that is meant as a directive is read, or the script is refused."""

import pytest

from torsion.formats.torque.submission.line_endings import ScriptError
from torsion.formats.torque.submission.script import read_script

FOREIGN = [
    ("#SBATCH --nodes=2 --time=5 --array=1-3", "Slurm"),
    ("  #SBATCH\t–N 2", "Slurm"),
    ("#$ -pe smp 8", "Grid Engine"),
    ("#$-cwd", "Grid Engine"),
    ("#BSUB -n 8", "LSF"),
    ("# @ wall_clock_limit = 1:00:00", "LoadLeveler"),
    ("#@ queue", "LoadLeveler"),
    ("#MSUB -l nodes=2", "Moab"),
    ("#COBALT -n 2", "Cobalt"),
    ("# flux: -N2", "Flux"),
    ("#OAR -l /nodes=2", "OAR"),
    ('#PJM -L "node=2"', "Fujitsu"),
]


@pytest.mark.parametrize("before", ["", "#PBS", "##PBS -l nodes=2", "set -e"])
@pytest.mark.parametrize(("line", "scheduler"), FOREIGN)
def test_a_script_with_only_another_schedulers_directives_is_refused(line, scheduler, before):
    with pytest.raises(ScriptError, match=f"for {scheduler}.*-C ''") as raised:
        read_script(f"#!/bin/sh\r\n{before}\r\n{line}\r\n./run\r\n".encode("utf-8-sig"))
    assert raised.value.line == 3


@pytest.mark.parametrize("line", [line for line, _ in FOREIGN])
def test_a_portable_script_is_read_and_so_is_one_whose_directives_are_off(line):
    assert read_script(f"{line}\n#PBS -N a\n./run\n".encode()).directives == [(2, " -N a")]
    assert read_script(f"{line}\n./run\n".encode(), "").directives == []


def test_moabs_directives_are_read_with_the_prefix_that_the_refusal_names():
    with pytest.raises(ScriptError, match="-C '#MSUB'"):
        read_script(b"#MSUB -N a\n")
    assert read_script(b"#MSUB -N a\n", "#MSUB").directives == [(1, " -N a")]


@pytest.mark.parametrize(
    "comment",
    [
        "##SBATCH --nodes=2", "# SBATCH --nodes=2", "#SBATCH lines were removed", "#$Id: run.sh $",
        "#sbatch --array=1-3 job.sh", "#qsub -l nodes=2 job.sh", "# bsub -q long < job.sh",
        "#$ ./run --help", "#$1 - the input", "#$HOME/bin/run -x", "# @author = ana",
        "# @param input = a file", "# flux: the light that arrives", "#$ ------",
        "#PBS settings end here",
    ],
)  # fmt: skip
def test_an_ordinary_comment_is_not_taken_for_a_directive(comment):
    assert read_script(f"#!/bin/sh\n{comment}\nls\n{comment}\n".encode()).foreign is None


@pytest.mark.parametrize("line", ["#SBATCH --nodes=2", "#PBS -l nodes=2"])
@pytest.mark.parametrize(
    "script",
    [
        "cat >next.sh <<END\n{}\nEND\n",
        "qsub <<-'END-OF JOB'\n\t{}\n\tEND-OF JOB\n",
        "cat <<! | ssh other sbatch\n{}\n!\n",
        "cat <<A <<B\nA\n{}\nB\n",
        'echo "#!/bin/sh\n{}\n" | qsub\n',
        "echo it\\'s # don't\necho '#!/bin/sh\n{}' | qsub\n",
        'id="$(qsub -N "a b" <<END\n{}\nEND\n)"\n',
        'echo "say \\"hi\\" $(date "+%F")\n{}"\n',
        'import os\nscript = """a "quoted\n{}\n"""\n',
        "my $script = qq{{\n{}\n}};\n",
        "tail -n 1 $0 | qsub\nexit 0\n{}\n",
    ],
)
def test_a_script_may_write_another_script(script, line):
    assert read_script(script.format(line).encode()).directives == []


@pytest.mark.parametrize(
    "commands", ["set -e", "echo \"it's\" 'a \"' # don't", "cat <<END\nit's\nEND", "wc <<<word"]
)
@pytest.mark.parametrize("late", ["#PBS -l mem=4gb", "  #PBS-V", "#PBS mem=4gb"])
def test_a_directive_after_the_first_command_is_refused(commands, late):
    with pytest.raises(ScriptError, match=r"first command \(line 2\); move it") as raised:
        read_script(f"#PBS -N a\n{commands}\n{late}\n".encode())
    assert raised.value.line == commands.count("\n") + 3


def test_a_late_directive_that_only_repeats_the_header_is_harmless():
    assert read_script(b"#PBS -V\nls\n#PBS -V\n").directives == [(1, " -V")]


@pytest.mark.parametrize("line", ["#pbs -l nodes=2", "#!PBS -l nodes=2", "#PBS: -l nodes=2"])
def test_a_mistyped_prefix_is_refused(line):
    with pytest.raises(ScriptError, match="would be only a comment"):
        read_script(f"#!/bin/sh\n{line}\n".encode())


def test_a_script_with_only_carriage_returns_is_read():
    script = read_script(b"#PBS -N a\r#PBS -l nodes=2\recho\r")
    assert script.directives == [(1, " -N a"), (2, " -l nodes=2")]


@pytest.mark.parametrize(
    ("saved", "line"),
    [
        (b"#PBS -N a\r#PBS -l nodes=2\recho\r\n", 1),
        (b"#!/bin/sh\n#PBS -N a\r#PBS -l nodes=2\recho\r", 2),
        (b"#!/bin/sh\r#PBS -l nodes=2\recho\r\n", 1),
    ],
)
def test_a_directive_that_mixed_line_ends_would_hide_is_refused(saved, line):
    with pytest.raises(ScriptError, match="carriage return") as raised:
        read_script(saved)
    assert raised.value.line == line
