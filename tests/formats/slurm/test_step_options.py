"""Whatever srun is given makes a step that its job can place, or a refusal in words."""

from contextlib import suppress

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from torsion.formats.slurm import options, step_options
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.options import Given
from torsion.formats.slurm.step_tasks import StepPlan, StepTasks
from torsion.model.job.run import Part
from torsion.mom.supervisor.steps.allocation import Allocation
from torsion.protocol.attach import Attach
from torsion.protocol.steps import StepOpened, StepRequest

PARTS = (Part("n1", (0, 1, 2, 3), (0, 1), ranks=4), Part("n2", (0, 1), (1,), ranks=2))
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
        chosen = options.read(step_options.checked(Given(*each)) for each in typed.items())
        for request in step_options.requests_of(chosen, {}, ["n1", "n2"]):
            msgspec.msgpack.decode(msgspec.msgpack.encode(request), type=StepRequest)
            if not (allocation := Allocation(PARTS)).refusal(request):
                opened = StepOpened(0, allocation.place_overlapping(request))
                plan = StepPlan(chosen, (b"true",), b"/", "ann", 0o22, {})
                starts = StepTasks(plan, 1, opened, request, {}).starts("").values()
                ranks = [process.rank for start in starts for process in start.processes]
                assert sorted(ranks) == list(range(request.processes))
                for start in starts:
                    packet = msgspec.msgpack.encode(start.attach_of(start.processes[0]))
                    msgspec.msgpack.decode(packet, type=Attach)


@given(st.text(alphabet="01-,*% to#'\\\r\n:", max_size=30))
def test_any_file_of_programs_gives_a_command_or_a_refusal(text):
    with suppress(SlurmError):
        assert step_options.program_of(step_options.programs_in(text, "file"), 1)
