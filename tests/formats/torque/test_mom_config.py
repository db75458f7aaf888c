import pytest

from torsion.formats.torque.mom_config import (
    CheckTimes,
    CopyRule,
    parse_environment,
    parse_mom_config,
)

CONFIG = """\
# a node
$pbsserver head
$usecp *.lab:/export/home /home
$shared_dir /data
$shared_dir /scratch
$node_check_interval 2,jobstart
$ignmem true
$job_output_file_umask 027
arch x86_64
"""


def parse(text):
    return parse_mom_config(text.encode(), "config")


def test_torques_options_are_read():
    config = parse(CONFIG)
    assert config.usecp == (CopyRule("*.lab", "/export/home", "/home"),)
    assert config.shared_dir == ("/data", "/scratch")
    assert config.node_check_interval == CheckTimes(2, job_start=True)
    assert (config.ignmem, config.job_output_file_umask) == (True, 0o027)
    assert (config.resources, config.warnings) == ({"arch": "x86_64"}, ())


@pytest.mark.parametrize(
    "saved",
    [
        CONFIG.replace("\n", "\r\n"),
        "\ufeff" + CONFIG.rstrip(),
        CONFIG.replace(" ", " \t ").replace("\n", "  \n\n  "),
        CONFIG.replace(" ", "\xa0"),
        CONFIG.replace("\n", "  # why\n"),
        CONFIG.replace("$ignmem true", "$IGNMEM True").replace("/data", "/data/"),
    ],
)
def test_a_file_as_people_save_it_means_the_same(saved):
    assert parse(saved) == parse(CONFIG)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("$tmpdir scratch", "config:2: $tmpdir scratch: give a path that starts with /"),
        ("$usecp /home /home", "config:2: $usecp /home /home: write HOST:"),
        ("$ignmem perhaps", "write true or false"),
        ("$shared_dir", "it needs a value"),
    ],
)
def test_a_bad_value_is_named_with_its_line(line, complaint):
    with pytest.raises(ValueError, match="config:2") as raised:
        parse(f"\n{line}\n")
    assert complaint in str(raised.value)


def test_a_misspelt_option_is_warned_of():
    assert parse("$shard_dir /x").warnings == (
        "config:1: $shard_dir has no effect (did you mean shared_dir?)",
    )


def test_utf16_is_refused_and_not_misread():
    with pytest.raises(ValueError, match="not UTF-8"):
        parse_mom_config(CONFIG.encode("utf-16-le"), "config")


def test_the_environment_file_keeps_values_whole():
    data = b"# note\r\nPATH=/bin\r\nODD = /a #b='c'\r\n"
    assert parse_environment(data, "env") == {b"PATH": b"/bin", b"ODD": b"/a #b='c'"}


def test_an_option_that_would_change_jobs_and_is_not_supported_is_named():
    text = b"$max_load 8\n$wallmult 2\n$cputmult 1.0\n$cuda_visible_devices False\n$logevent 255\n"
    assert [each.partition(" is not")[0] for each in parse_mom_config(text, "c").warnings] == [
        "c:1: $max_load 8",
        "c:2: $wallmult 2",
        "c:4: $cuda_visible_devices False",
    ]
