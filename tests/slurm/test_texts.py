"""Slurm's units, lists and scripts, as people type and save them."""

from datetime import UTC, datetime

import pytest

from torsion.commands.framework.parser import options_of
from torsion.commands.slurm.submit.sbatch import SBATCH
from torsion.formats.slurm import hostlists, ids, values
from torsion.formats.slurm.errors import SlurmError
from torsion.formats.slurm.submission import conditions, geometry, options
from torsion.formats.slurm.submission.directives import read_script
from torsion.formats.slurm.submission.options import Given
from torsion.formats.slurm.times import parse_time
from torsion.formats.slurm.variables import exported
from torsion.model.resources.parsing import parse_request

SCRIPT = '#!/bin/sh\n#SBATCH --time=5 -J "a b"  # why\n#SBATCH -N 2\ntrue\n'


def words_of(saved):
    script = read_script(saved, "job", options_of(SBATCH))
    return [word for _, words in script.directives for word in words]


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("90", 90),
        ("1:30", 2),
        ("2:00:00", 120),
        ("1-2", 1560),
        ("1-0:30:01", 1471),
        ("infinite", 0),
    ],
)
def test_a_time_limit_is_in_minutes_and_is_rounded_up(text, minutes):
    assert values.parse_minutes(text) == minutes


@pytest.mark.parametrize(("text", "megabytes"), [("100", 100), ("2gb", 2048), ("1025K", 2)])
def test_a_bare_size_is_in_megabytes(text, megabytes):
    assert values.parse_megabytes(text) == megabytes


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("now+90", "2030-06-15T12:01:30"),
        ("now+2hours", "2030-06-15T14:00:00"),
        ("11:00", "2030-06-16T11:00:00"),
        ("4:00 pm", "2030-06-15T16:00:00"),
        ("midnight", "2030-06-16T00:00:00"),
        ("tomorrow", "2030-06-16T00:00:00"),
        ("01/02", "2031-01-02T00:00:00"),
        ("070431-08:15", "2031-07-04T08:15:00"),
        ("2031-01-20T12:34", "2031-01-20T12:34:00"),
    ],
)
def test_a_start_time_is_the_next_such(text, moment):
    now = datetime(2030, 6, 15, 12, tzinfo=UTC)
    assert parse_time(text, now) == datetime.fromisoformat(f"{moment}Z").timestamp()


@pytest.mark.parametrize("text", ["n[08-11,3],gpu,n7", "n[9-10]", "a,a", "r1n[1-2],r2n1"])
def test_a_list_of_hosts_keeps_its_order_and_its_zeros(text):
    assert hostlists.compress(hostlists.expand(text)) == text


def test_a_list_of_hosts_is_bounded():
    with pytest.raises(ValueError, match="at most"):
        hostlists.expand("a[1-99999999999]b[1-99999999999]")


@pytest.mark.parametrize("text", ["42_7", "42000000007", "42[7].head", "42_[7]"])
def test_a_task_is_named_in_either_dialect(text):
    assert str(ids.parse(text)) == "42_7"


@pytest.mark.parametrize(
    "saved",
    [
        SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"),
        SCRIPT.encode("utf-16"),
        SCRIPT.replace("--", "–").replace("-N", "–N").replace('"a b"', "“a b”").encode(),
        SCRIPT.replace("#SBATCH ", "  #SBATCH\xa0").replace("=", " = ").encode(),
        SCRIPT.replace("\n", "\n#sbatch -N 9 job.sh\n", 1).encode(),
    ],
)
def test_a_script_is_read_the_same_however_it_was_saved(saved):
    assert words_of(saved) == words_of(SCRIPT.encode()) == ["--time=5", "-J", "a b", "-N", "2"]


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (f"{SCRIPT}#SBATCH --mem=1G\n", "line 5: .* would be ignored"),
        (SCRIPT.replace("#SBATCH -N", "#sbatch -N"), "line 3: .* only a comment"),
        (SCRIPT.replace('b"', "b"), "line 2: Unmatched"),
        ("#!/bin/sh\n#BSUB -n 4\ntrue\n", "for LSF"),
        ("\x7fELF", "does not look like a batch script"),
    ],
)
def test_a_request_that_would_be_lost_is_refused(script, said):
    with pytest.raises(SlurmError, match=said):
        words_of(script.encode())


def test_a_later_source_replaces_any_kind_of_memory_and_adds_to_the_mail():
    script = [Given("mem", "1G"), Given("mail-type", "end"), Given("no-requeue", "")]
    typed = [Given("mem-per-cpu", "5"), Given("mail-type", "BEGIN"), Given("requeue", "")]
    assert options.read(script, typed) == {
        "mem-per-cpu": "5",
        "mail-type": "BEGIN,END",
        "requeue": "",
    }


@pytest.mark.parametrize(
    ("typed", "slots", "gpus", "megabytes"),
    [
        ("nodes=2 ntasks-per-node=3 cpus-per-task=2 mem=100 gres=gpu:a100:2", 12, 4, 200),
        ("ntasks=5 nodes=2 mem-per-cpu=10", 5, 0, 50),
        ("ntasks=3 gpus-per-task=1 cpus-per-gpu=2 mem-per-gpu=10", 6, 3, 30),
        ("gpus=3 nodes=2 mem=10", 2, 3, 20),
        ("ntasks=8 overcommit=", 1, 0, 0),
    ],
)
def test_the_options_come_to_the_right_totals(typed, slots, gpus, megabytes):
    chosen = options.read(Given(*word.split("=")) for word in typed.split())
    request = parse_request(geometry.alternatives(chosen)[0], strict=True)
    assert (request.slots, request.gpus, request.memory >> 20) == (slots, gpus, megabytes)


@pytest.mark.parametrize(
    ("text", "features"), [("a&b|c", "a|c:b|c"), ("a&(b|c)", "a:b|c"), ("a,b", "a:b")]
)
def test_a_constraint_is_read_from_left_to_right(text, features):
    assert conditions.features(text) == features


def test_a_job_does_not_inherit_the_variables_of_the_job_that_submits_it():
    own = {b"TORSION_RUN": b"1", b"SLURM_ARRAY_TASK_ID": b"3", b"PBS_JOBID": b"1", b"MINE": b"x"}
    assert exported(own, "")[0].keys() == {b"TORSION_RUN", b"MINE"}
    assert exported(own, "A='1,2',MINE")[0].items() >= {b"A": b"1,2", b"MINE": b"x"}.items()
