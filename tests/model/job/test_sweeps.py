import random

import pytest

from torsion.model.job.exit_codes import is_valid, normalize_exit_codes
from torsion.model.job.ids import JobRef, TaskRef
from torsion.model.job.ranges import EMPTY, Ranges
from torsion.model.job.sweeps import Sweep, expand
from torsion.model.job.windows_paths import PathMap

PATHS = PathMap([r"\\head\Apps=/shared/apps", r"\\head\Apps\Big Data\=/big/", "Z:=/home"])


@pytest.mark.parametrize(
    ("template", "value", "expected"),
    [("1.0*", 3, "1.03"), ("*** *", 7, "007 7"), ("***", 1234, "1234"), ("^**^*.c", 5, "*5*.c")],
)
def test_stars_become_the_value(template, value, expected):
    assert expand(template, value) == expected


def test_a_range_has_its_end_only_if_the_step_reaches_it():
    sweep = Sweep.parse(" 10 - 35:10")
    assert [sweep.value(sub) for sub in range(1, sweep.size + 1)] == [10, 20, 30]
    assert Sweep.parse("5") == Sweep(1, 5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("9-0", "write 0-9"), ("1-5:0", "step 0"), ("0-1000000", "1,000,001"), ("1.5-2", "whole")],
)
def test_a_bad_range_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        Sweep.parse(text)


def test_only_a_code_that_the_program_chose_can_be_valid():
    codes = normalize_exit_codes(" 0, 2 .. 5")
    assert [status for status in range(-1, 8) if is_valid(status, codes)] == [0, 2, 3, 4, 5]
    assert not any(is_valid(status, "-99..999") for status in (-11, 265))
    with pytest.raises(ValueError, match="'2-5' is not"):
        normalize_exit_codes("0,2-5")


def test_an_id_names_a_job_a_task_or_a_subtask():
    assert TaskRef.parse("33.1.4") == TaskRef(JobRef(33), 1, 4)
    assert TaskRef.parse("33.head") == TaskRef(JobRef(33, server="head"))
    for text in ("33.0", "33.1.0", "33.1.4.5", "x"):
        with pytest.raises(ValueError, match=text):
            TaskRef.parse(text)


@pytest.mark.parametrize(
    ("typed", "mapped"),
    [
        (r"\\HEAD\apps", "/shared/apps"),
        (r"\\head\Apps\big data\Run 1", "/big/Run 1"),
        (r"z:\ana/x", "/home/ana/x"),
        (r"/odd\name", r"/odd\name"),
    ],
)
def test_a_windows_path_is_mapped_by_its_longest_prefix(typed, mapped):
    assert PATHS.path(typed) == mapped


@pytest.mark.parametrize("typed", [r"\\head\Apps2", r"C:\Users"])
def test_a_windows_path_with_no_entry_is_refused(typed):
    with pytest.raises(ValueError, match="path_map does not cover"):
        PATHS.path(typed)


def test_a_command_line_has_its_paths_mapped_and_its_other_backslashes_kept():
    line = r"""\\head\Apps\run -i="\\head\Apps\a b\c" <Z:\in | tr '\\' '\n' xz:\y \\head\Apps2"""
    assert PATHS.command(line) == (
        r"""/shared/apps/run -i="/shared/apps/a b/c" </home/in | tr '\\' '\n' xz:\y \\head\Apps2"""
    )


@pytest.mark.parametrize("seed", range(12))
def test_scattered_ranges_behave_as_sets(seed):
    dice = random.Random(seed)
    step, first = dice.choice([1, 3]), dice.randrange(50)
    every = range(first, first + 1500 * step, step)

    def some():
        low = dice.randrange(len(every))
        share = dice.choice([0.001, 0.05, 0.5, 0.95, 1])
        numbers = {n for n in every[dice.choice([0, low]) :] if dice.random() < share}
        return numbers, Ranges.of(((n, n) for n in numbers), step)

    plain, packed = some()
    for _ in range(40):
        (theirs, other), number = some(), dice.choice(every)
        window = Ranges.parse(f"{number - first}-{number + 700}:{dice.choice([1, 2, 3])}")
        assert list(packed & window) == sorted(plain & set(window))
        assert list(packed.starting_at(number)) == sorted(n for n in plain if n >= number)
        if dice.random() < 0.5:
            number = min(plain, default=number) if dice.random() < 0.3 else number
            theirs, other = {number}, Ranges(((number, number),), step)
        operation = dice.choice(["__or__", "__or__", "__sub__", "__and__"])
        plain, packed = getattr(plain, operation)(theirs), getattr(packed, operation)(other)
        assert (list(packed), len(packed)) == (sorted(plain), len(plain))
        assert {n for n in range(every[-1] + 9) if n in packed} == plain
        assert packed.is_sound(every[-1]) if plain else packed == EMPTY
        for ordinal, member in list(enumerate(sorted(plain), 1))[::97]:
            assert (packed.at(ordinal), packed.ordinal(member)) == (member, ordinal)
