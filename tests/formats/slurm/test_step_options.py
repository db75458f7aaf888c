"""Whatever srun is given makes a step that its job can place, or a refusal in words."""

from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from tests.fuzz.step_targets import check_step
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.steps import step_options
from torsion.formats.slurm.submission.options import Given

NAMES = (
    "ntasks nodes cpus-per-task ntasks-per-node ntasks-per-gpu gpus gpus-per-task gres mem "
    "mem-per-cpu nodelist exclude relative distribution cpu-bind gpu-bind output input label "
    "overcommit exact time"
)
VALUES = st.one_of(
    st.sampled_from(["", "0", "1", "2", "3", "1-2", "999999999", "n1", "n[1-2]", "gpu:1", "none"]),
    st.sampled_from(["cyclic", "plane=2", "cores", "per_task:1", "single:2", "%t%99N%J\\"]),
    st.text(alphabet="0129-,:=*%[] kn\u00b2", max_size=6),
)


@given(st.dictionaries(st.sampled_from(NAMES.split()), VALUES, max_size=4))
def test_any_options_give_each_rank_once_or_a_refusal(typed):
    with suppress(SlurmError):
        check_step(Given(*each) for each in typed.items())


@given(st.text(alphabet="01-,*% to#'\\\r\n:", max_size=30))
def test_any_file_of_programs_gives_a_command_or_a_refusal(text):
    with suppress(SlurmError):
        assert step_options.program_of(step_options.programs_in(text, "file"), 1)
