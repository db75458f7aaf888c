"""The same scripts against Torsion and real Slurm: what sbatch takes, and how its jobs behave."""

import random
import shlex

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

# The variables that name a process, a file or an address of one cluster are left out.
SHOW_VARIABLES = """\
cat >show <<'END'
#!/bin/sh
env | grep -E '^(SLURM|ENVIRONMENT|HOSTNAME|PBS_JOBID)' | sort |
    grep -Ev '^SLURM_(CONF|WORKING_CLUSTER|TASK_PID|SUBMIT_HOST|JOB_?ID|JOB_QOS)='
END
"""
SIZES = [
    [],
    ["-N1", "--nodes=2"],
    ["-n2", "--ntasks 4", "--ntasks-per-node=2", "--tasks-per-node=1"],
    ["-c2", "--cpus-per-t=1"],
    ["--mem=100", "--mem=1g", "--mem=0", "--mem-per-cpu=64M", "--mem=204800K"],
    ["--gres=gpu:1", "--gres=gpu", "--gpus-per-node=2"],
    ["--exclusive"],
]
OTHERS = [
    ["-t 5", "--time=1:30", "--time=2:00:00", "-t1-2", "-t 1-0:30:01", "--time=0"],
    ["-J name", "--job-name='two words'", "--job=x"],
    ["-A lab", "--acco=lab"],
    ["--comment=note"],
    ["-C ib", "--constraint='fast|slow'", "-C 'ib&(fast|slow)'"],
    ["-L matlab", "--licenses=matlab:2"],
    [
        "--mail-type=END,FAIL",
        "--mail-type=all --mail-user=a@example.org",
        "--mail-type=NONE",
        "--mail-type=END --mail-type=BEGIN",
    ],
    ["--requeue", "--no-requeue"],
    ["--nice=5", "--nice"],
    ["--hint=compute_bound", "--ntasks-per-core=1"],
    ["-m cyclic", "--distribution=block:cyclic"],
    ["--open-mode=append", "--open-mode=truncate"],
    ["--signal=B:USR1@30", "--signal=10"],
    ["--propagate=STACK", "--propagate=NONE"],
    ["-D /tmp", "--chdir=."],
]


def generated(groups, count):
    """Sets of options, the same in every run."""
    chance = random.Random(count)
    return [
        " ".join(chance.choice(group) for group in groups if group and chance.random() < 0.4)
        for _ in range(count)
    ]


@pytest.mark.parametrize("options", generated(SIZES + OTHERS, 40))
def test_a_job_gets_the_nodes_and_variables_that_slurm_gives_it(oracle, options):
    script = f"job=$(submit -o $PWD/out {options} show) && await_end $job && cat out"
    oracle.agree(SHOW_VARIABLES + script)


def test_a_waiting_job_is_listed_with_what_it_asked_for(oracle):
    fields = "%j|%a|%b|%c|%C|%D|%f|%h|%k|%l|%m|%P|%r|%T|%W|%x|%y|%Z"
    lines = (
        f"echo {shlex.quote(options)}; job=$(submit -H {options} show) && "
        f"squeue -h -o '{fields}' -j $job"
        for options in generated(SIZES + OTHERS, 120)
        if not options.startswith("-N1 --ntasks 4 -c2")  # Slurm holds this, though it cannot run.
    )
    oracle.agree(SHOW_VARIABLES + "\n".join(lines))


@pytest.mark.parametrize(
    "options",
    [
        "-G 3",
        "-N2 -G2",
        "--gpus-per-task=1 -n3 --mem-per-gpu=100 --cpus-per-gpu=2",
        "--gres=gpu:2 --cpus-per-gpu=2",
        "--ntasks-per-gpu=2 -G 2 -m plane=2",
        "-N2 -n5",
        "-N2 -n3 -c2",
        "-n6 --mem=100 --gres=gpu:1",
        "-n5 -O",
        "--hint=nomultithread",
        "--mincpus=3 -N2",
        "-w node2",
        "-w node[1-2]",
        "-x node1 -n2",
        "-p short",
        "-p short,batch",
        "-N1-2",
        "-N1-2 --ntasks-per-node=2 -c2",
        "-N1-2 --use-min-nodes",
        "-a 3 --export=ALL,A=1",
    ],
)
def test_tasks_and_gpus_are_laid_out_as_on_slurm(oracle, options):
    script = f"job=$(submit -o out {options} show) && await_end $job && cat out"
    oracle.agree(SHOW_VARIABLES + script)


def test_what_slurm_refuses_is_refused_with_its_phrase_and_status(oracle):
    refused = """\
--bogus|-Z|-t x|--mem=1.5G|-N 5|-N x|-N 0|-n 0|-n x|-c 9|-c 0|-n 99|--mem=1T|-p no|\
-p short -t 2:00:00|-p short -N2|-C no|-C 'fast&slow'|--gres=gpu:9|--gres=foo|--gres=gpu:a100:1|\
-L no|-L matlab:5|-w no|-x no|-d foo:1|-d afterok:|-a 5-1|-a x|--reservation=no|--signal=FOO|\
--mail-type=foo|--open-mode=x|--hint=x|-m x|--hold=1|--exclusive=x|--ntasks-per-node=9|\
-N1 -n4 --ntasks-per-node=2|-G 9|--gpus-per-task=1|--wrap x|--test-only -c9"""
    lines = (f"echo {each}; sbatch {each} show; echo $?" for each in refused.split("|"))
    scripts = "sbatch missing; sbatch </dev/null; echo true | sbatch; echo $?\n"
    oracle.agree(SHOW_VARIABLES + scripts + "\n".join(lines))


def test_a_job_starts_as_on_slurm(oracle):
    printed = oracle.agree("""
        mkdir sub; echo input >in; umask 027; ulimit -Sn 555; export MINE='a b'
        cat >work <<'END'
#!/bin/bash
#SBATCH -J first --time=5  # a remark
##SBATCH -N 9

#SBATCH --comment "a # b" -i in
echo "$PWD $MINE $OTHER $# $2 $SLURM_JOB_NAME $(umask) $(ulimit -Sn) $(cat)"
shopt -q login_shell && echo login
echo to stderr >&2
exit 3
END
        sbatch -W work one 'two words'; echo $?; cat slurm-*.out; stat -c %a slurm-*.out
        SBATCH_JOB_NAME=second sbatch -Q -W -D sub -i /dev/null -e err work; tail sub/*
        SBATCH_JOB_NAME=second sbatch -W -J third --export=OTHER=1 --propagate=NOFILE -o out <work
        grep -v 'mesg\\|ttyname' out
        for mode in a t a; do sbatch -Q -W -o log --open-mode=$mode --wrap 'echo x'; done
        cat log
    """)
    assert "DIR a b  2 two words first 0027 555 input\nto stderr" in printed


def test_files_are_named_by_slurms_patterns(oracle):
    printed = oracle.agree(r"""
        for pattern in %j %x-%u %6j_%A %a %J %n%3t%s 100%% 'a\%j' %q '{job}' '$HOME' a:b; do
            submit -J name -o "$pattern" --wrap true
        done
        submit -a 1-3:2 --wrap true; await '[ -z "$(squeue -h)" ]'; ls
    """)
    assert "name-root\n" in printed


def test_an_array_knows_its_indices_and_wait_gives_its_highest_status(oracle):
    printed = oracle.agree("""
        sbatch -W -a 1-5:2%1 -o %3a \
            --wrap 'env | grep ^SLURM_ARRAY | sort; exit $SLURM_ARRAY_TASK_ID'
        echo $?; tail 0*
    """)
    assert "\n5\n" in printed


def test_dependencies_hold_and_a_job_waits_when_its_own_cannot(oracle):
    printed = oracle.agree("""
        good=$(submit -H --wrap true); bad=$(submit -H --wrap false)
        never=$(submit -d afterok:$good:$bad --wrap true)
        either=$(submit -d "afterok:$bad?afterok:$good" --wrap true)
        notok=$(submit -d afternotok:$bad,after:$good --wrap true)
        killed=$(submit -d afterok:$bad --kill-on-invalid-dep=yes --wrap true)
        one=$(submit -H -J same --wrap true); two=$(submit -J same -d singleton --wrap true)
        await "squeue -h -j $two -o %r | grep -q Dep"
        squeue -S i -o '%i %T %r %E'
        scontrol release $good,$bad
        await_end $either,$notok,$killed; await "squeue -h -j $never -o %r | grep -q Never"
        squeue -t all -S i -j $never,$either,$notok,$killed,$two -o '%i %T'
        scontrol update job=$never dependency=; scancel $one; await_end $never,$two
        squeue -t all -S i -j $never,$two -o '%i %T'
    """)
    assert printed.count("COMPLETED") == 4
