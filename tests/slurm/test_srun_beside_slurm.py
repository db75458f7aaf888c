"""srun and salloc print what real Slurm's do."""

import pytest

pytestmark = pytest.mark.slow

# Torsion adds the cause of a refusal on a line of its own.
SLURMS_LINES = "grep -v '^srun: the '"
LAYOUTS = (
    "", "-n1", "-n2", "-n3", "-N1", "-N1 -n2", "-N2 -n1", "-n9", "-N3", "-w node2", "-w node2 -n1",
    "-w node7", "-m cyclic", "-m plane=2", "--ntasks-per-node=1", "-c2 -n2", "-r1 -n1 -N1",
)  # fmt: skip
VARIABLES = (
    "PROCID LOCALID NODEID GTIDS NTASKS NNODES STEP_ID STEP_NODELIST TASKS_PER_NODE CPUS_ON_NODE"
)


def in_a_job(options, script):
    return f"sbatch -Q -W {options} -o out <<'END'\n#!/bin/bash\n{script}\nEND\ncat out"


def test_tasks_are_laid_out_alike_and_have_the_same_variables(oracle):
    say = " ".join(f"$SLURM_{name}" for name in VARIABLES.split())
    for layouts in (LAYOUTS[:6], LAYOUTS[6:12], LAYOUTS[12:]):
        lines = (f"srun {each} sh -c 'echo {say}' 2>&1 | {SLURMS_LINES} | sort" for each in layouts)
        oracle.agree(in_a_job("-N2 -n6", "\n".join(lines)))


def test_failures_give_the_same_words_and_status(oracle):
    commands = (
        "-n1 sh -c 'exit 3'", "-n1 nosuch", "-n1 /etc/passwd", "-n1 sh -c 'kill -SEGV $$'",
        "sh -c 'exit $((SLURM_PROCID + 1))'", "",
    )  # fmt: skip
    lines = (
        f"(srun {each}; echo $?) 2>&1 | sed 's/stepd-node1/stepd/' | sort" for each in commands
    )
    oracle.agree(in_a_job("-N1 -n2", "\n".join(lines)))


def test_streams_go_to_the_same_places(oracle):
    script = """
    echo in | srun -l cat | sort; echo in | srun -l -i 1 cat; srun -n1 -l printf unfinished
    srun -o 'each-%s-%3t' printenv SLURM_PROCID; srun -o one-%J echo both; head each-* one-*
    printf '0 echo first %%t\\n* echo other %%t\\n' >programs; srun -l --multi-prog programs | sort
    """
    oracle.agree(in_a_job("-N1 -n2", script))


def test_a_job_of_srun_or_salloc_has_the_same_gpus_and_status(oracle):
    oracle.agree("""
    srun -n2 --gpus-per-task=1 sh -c 'echo $SLURM_PROCID $CUDA_VISIBLE_DEVICES' | sort
    salloc -Q -N2 sh -c 'echo $SLURM_JOB_NODELIST $SLURM_JOB_NAME; exit 4'; echo $?
    srun -p none true 2>&1 | grep error:; salloc -N5 true 2>&1 | grep error:
    """)
