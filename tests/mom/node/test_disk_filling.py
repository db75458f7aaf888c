"""Which job is blamed for a full disk of 200 MB, where the threshold for blame is 20 MB."""

from torsion.model.job.ids import RunId
from torsion.mom.node.disk_filling import DiskSample, find_filler
from torsion.mom.node.disk_use import FileUse

A, B, C = (RunId(number, 1, 0, 1) for number in (1, 2, 3))
LAST_GOOD_CHECK = 100


def sample(free, jobs, owners=None):
    uses = {run: {1: FileUse(*file)} for run, file in jobs.items()}
    return DiskSample(free, uses, owners or {run: run.job for run in jobs})


def filler(before, now, free_before, owners=None):
    samples = [sample(free_before, before, owners), sample(0, now, owners)]
    return find_filler(samples, 20, LAST_GOOD_CHECK)


def test_an_append_does_not_make_a_jobs_earlier_writes_the_newest():
    samples = [
        sample(200, {}),
        sample(30, {A: (170, 50, True)}),
        sample(18, {A: (170, 99, True), B: (12, 99, True)}),
        sample(0, {A: (171, 103, True), B: (29, 102, True)}),
    ]
    assert find_filler(samples, 20, LAST_GOOD_CHECK) == B


def test_the_last_writer_is_blamed_and_not_the_largest():
    now = {A: (110, 101, True), B: (90, 102, True)}
    assert filler({}, now, 200) == B
    assert filler({}, now, 200, owners={A: 7, B: 7}) == B


def test_a_job_that_only_adds_a_little_to_a_large_file_is_not_blamed():
    assert filler({A: (110, 50, True)}, {A: (111, 103, True), B: (89, 102, True)}, 90) == B


def test_a_job_that_stopped_writing_while_there_was_room_is_not_blamed():
    assert filler({}, {A: (180, 50, True), B: (5, 102, True)}, 185) is None


def test_nobody_is_blamed_for_what_was_written_outside_the_jobs():
    assert filler({}, {A: (110, 101, True)}, 200) is None


def test_many_small_jobs_of_one_user_count_together():
    now = {A: (8, 101, True), B: (9, 102, True), C: (8, 103, True)}
    assert filler({}, now, 25, owners=dict.fromkeys(now, 7)) == B
    assert filler({}, now, 25) is None


def test_opening_a_large_old_file_is_not_growth():
    assert filler({}, {A: (110, 103, False), B: (90, 102, True)}, 90) == B
