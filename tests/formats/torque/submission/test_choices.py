from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torsion.formats.torque.submission import values
from torsion.formats.torque.submission.choices import BadOption, GivenOption, SubmitOptions
from torsion.formats.torque.submission.torque_cfg import check_submit_filter, parse_torque_cfg
from torsion.model.errors import Code, Refused
from torsion.model.job.spec import JobSpec

BERLIN = ZoneInfo("Europe/Berlin")
NOW = datetime(2027, 3, 27, 14, 30, 20, tzinfo=BERLIN)  # the clocks change that night
seeded = settings(derandomize=True, deadline=None, max_examples=300)


def choose(*options):
    return SubmitOptions([GivenOption(*option) for option in options], lambda: NOW)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("1500", "2027-03-27 15:00"),
        ("1430", "2027-03-27 14:30"),
        ("0900.30", "2027-03-28 09:00:30"),
        ("310800", "2027-03-31 08:00"),
        ("010800", "2027-04-01 08:00"),
        ("01020800", "2028-01-02 08:00"),
        ("02290800", "2028-02-29 08:00"),
        ("2601020800", "2026-01-02 08:00"),
        ("203001020800", "2030-01-02 08:00"),
    ],
)
def test_a_time_is_the_next_such_one_in_the_callers_zone(text, moment):
    expected = datetime.fromisoformat(moment).replace(tzinfo=BERLIN)
    assert values.parse_date_time(text, NOW) == expected.timestamp()


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ("A=1,B,C=", {"A": "1", "B": None, "C": ""}),
        ("A='x,y',B=\"p,q=r\"", {"A": "x,y", "B": "p,q=r"}),
        (r"A=x\,y, B=2,", {"A": "x,y", "B": "2"}),
        ("SEEDS=1,2,3,N=4", {"SEEDS": "1,2,3", "N": "4"}),
        ('J={"a":1,"b":2}', {"J": '{"a":1,"b":2}'}),
        ("A=it's\nhere,B=--x=1", {"A": "it's\nhere", "B": "--x=1"}),
    ],
)
def test_variables_keep_their_commas_and_quotes(text, variables):
    assert dict(values.parse_variables(text)) == variables


@seeded
@given(
    st.dictionaries(
        st.from_regex(r"[A-Z_]{1,5}", fullmatch=True),
        st.text(st.characters(exclude_characters="'\\")),
    )
)
def test_quoted_variables_read_back(variables):
    text = ",".join(f"{name}='{value}'" for name, value in variables.items())
    assert dict(values.parse_variables(text)) == variables


@seeded
@given(st.sets(st.integers(0, 200), min_size=1), st.integers(0, 9))
def test_an_array_prints_as_it_reads(indices, limit):
    array = values.parse_array(",".join(map(str, indices)) + f"%{limit}" * bool(limit), pro=False)
    assert (set(array.members), array.limit) == (indices, limit)
    assert values.parse_array(str(array), pro=False) == array


def test_later_options_win_one_resource_at_a_time():
    choices = choose(
        ("-l", "nodes=1:ppn=2,WallTime=HH:MM:SS", "line 2"),
        ("-N", "<your name>", "line 3"),
        ("-l", "walltime=1-12:00:00, mem = 1.5GB"),
        ("-N", "=final"),
    )
    resources = {"nodes": "1:ppn=2", "walltime": "36:00:00", "mem": "1536mb"}
    assert (choices.normal_resources(), choices.fields) == (resources, {"name": "final"})


def test_dependencies_add_up_unless_the_command_line_replaces_the_scripts():
    script = [("-W", "depend=afterok:1", "line 2"), ("-W", "depend=afterany:2,after:3", "line 3")]
    assert choose(*script).depend == "afterok:1,afterany:2,after:3"
    assert choose(*script, ("-W", "depend=afterok:9")).depend == "afterok:9"


def test_one_w_option_may_hold_many_attributes():
    choices = choose(
        ("-W", "stagein=a@h:/a,b@h:/b,umask=027,group_list=lab@head,block=true"),
        ("-W", "stagein=c@h:/c,x=FLAGS:A,GRES=b"),
    )
    staged = ("a@h:/a", "b@h:/b", "c@h:/c")
    hints = ("FLAGS:A,GRES=b",)
    assert choices.fields.pop("group") == "lab@head"
    assert choices.fields == {"stage_in": staged, "umask": 0o27, "hints": hints}
    assert choices.block


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [
        ("-l", "mem=4", "4 bytes"),
        ("-l", "walltime=2:00", "minutes and seconds"),
        ("-l", "walltime=24", "24 seconds"),
        ("-c", "enabled", "no effect"),
        ("-N", "run_$X", "no variables"),
    ],
)
def test_what_is_legal_but_unlikely_draws_a_warning(flag, value, words):
    choices = choose((flag, value, "job.sh line 4"))
    choices.normal_resources()
    [warning] = choices.warnings
    assert warning.startswith("job.sh line 4: ")
    assert words in warning


@pytest.mark.parametrize(
    "option",
    [
        "-a tomorrow", "-a 2500", "-a 02300800", "-a 000101010000",
        "-N two words", "-j both", "-k x", "-m an",
        "-p 1024", "-r maybe", "-S bash", "-l walltime", "-v =1", "-W depend=sometime:1",
        "-W depend=12", "-W umask=9", "-W colour=red", "-W sandbox=PRIVATE",
        "-W stagein=file", "-M -oQ/tmp", "-T ../x", "-T a,b", "-K soon", "-c often",
        "-W group_list=@head", "-c enabled,interval=5", "-c periodic", "-c s", "-W x=HOSTLIST",
    ],
)  # fmt: skip
def test_a_bad_value_is_refused_with_its_line(option):
    flag, value = option.split(" ", 1)
    with pytest.raises(BadOption, match=f"^job.sh line 4: illegal {flag} value"):
        choose((flag, value, "job.sh line 4"))


@pytest.mark.parametrize(
    ("code", "detail", "start"),
    [
        (Code.UNKNOWN_QUEUE, "no such queue", "line 1: "),
        (Code.UNKNOWN_RESOURCE, "there is no resource 'waltime' (did you mean mem?)", "line 4: "),
        (Code.EXCEEDS_LIMITS, "mem is over the limit", "line 3: "),
        (Code.EXCEEDS_LIMITS, "no node has 48 slots", "line 2: "),
        (Code.QUEUE_FULL, "too many with mem", "too many"),
    ],
)
def test_the_servers_refusal_is_traced_to_a_line(code, detail, start):
    options = [("-q", "x"), ("-l", "nodes=1:ppn=48"), ("-l", "mem=1gb"), ("-l", "waltime=1")]
    choices = choose(*((*option, f"line {n}") for n, option in enumerate(options, 1)))
    assert choices.with_script_lines(Refused(code, detail)).detail.startswith(start)


@pytest.mark.parametrize("quotes", ['""', "''", "“”"])
@pytest.mark.parametrize(
    "typed",
    [
        "-l <walltime=1:00:00>", "-l walltime=<1:00:00>,nodes=<1:ppn=2>", "-l <mem=1gb>,<procs=2>",
        "-N <x>", "-N =<x>", "-q <batch>", "-A <lab>", "-o <a b.log>", "-j <oe>", "-t <1-4>",
        "-W depend=<afterok:1>", "-W <depend=afterok:1>", "-W depend=afterok:<1>", "-p <-5>",
        "-W umask=<027>,group_list=<hpc@ad.example.com>", "-W x=<HOSTLIST:n1>", "-S </bin/sh>",
        "-W stagein=<a@h:/a>", "-M <a@b>,<c@d>", "-m <abe>", "-v <A=1,B=2>", "-r <n>", "-K <5>",
    ],
)  # fmt: skip
def test_a_value_whose_quotes_no_shell_removed_is_read_as_the_clean_one(typed, quotes):
    def read(marks):
        flag, value = typed.translate(marks).split(" ", 1)
        choices = choose((flag, value))
        variables = {name: text for name, (text, _) in choices.variables.items()}
        last = flag in ("-q", "-o", "-t") and choices.last[flag].value
        return choices.fields, choices.normal_resources(), choices.depend, variables, last

    assert read(str.maketrans("<>", quotes)) == read(str.maketrans("", "", "<>"))


def test_variables_may_be_quoted_one_by_one_and_arguments_keep_their_quotes():
    assert dict(values.parse_variables("'A=x,y',\"B=2\",'C'")) == {"A": "x,y", "B": "2", "C": None}
    assert choose(("-F", '"a b"')).last["-F"].value == '"a b"'


def test_moabs_extensions_are_resources_and_dependencies():
    choices = choose(
        ("-W", "x=HOSTLIST:n1,n2;FLAGS:ADVRES:r1", "line 2"),
        ("-W", "x=FLAGS:DEDICATED", "line 3"),
        ("-l", "hostlist=n[1,3],depend=afterok:7"),
    )
    assert choices.normal_resources() == {"hostlist": "n[1,3]", "flags": "ADVRES:r1:DEDICATED"}
    assert choices.depend == "afterok:7"


def test_torque_cfg_is_read_however_it_was_saved():
    saved = "# site\r\nsubmitfilter\t/opt/my filter  # ours\r\n\r\nCLIENTRETRY = 5\r\nODD\r\n"
    expected = {"SUBMITFILTER": "/opt/my filter", "CLIENTRETRY": "5"}
    assert parse_torque_cfg(saved.encode("utf-8-sig")) == expected
    check_submit_filter(saved.encode("utf-8-sig"))


@pytest.mark.parametrize(
    "saved",
    [b"SUBMIT_FILTER /x", b"SUBMITFILTER: /x", b"SUBMITFILTER", "SUBMITFILTER /x".encode("utf-16")],
)
def test_a_mistake_in_torque_cfg_never_switches_the_filter_off(saved):
    with pytest.raises(ValueError, match="the operator"):
        check_submit_filter(saved)


_PIECES = [*values.ATTRIBUTES, "mem", "walltime", "nodes", "afterok", "0229", "12", *"=,:'\"%.@ -"]


@settings(seeded, max_examples=1000)
@given(
    st.sampled_from("AKMNPSTWacjklmprv"),
    st.lists(st.sampled_from(_PIECES) | st.text(max_size=2), max_size=8).map("".join),
)
def test_any_value_is_refused_or_gives_a_valid_job(letter, text):
    with suppress(BadOption, Refused):
        choices = choose((f"-{letter}", text))
        fields = choices.fields | {"resources": choices.normal_resources()}
        assert msgspec.convert(fields, JobSpec) == JobSpec(**fields)
