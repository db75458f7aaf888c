import re

from torsion.runtime.logs import Log


def test_a_line_has_torques_fields_and_users_text_cannot_forge_another(tmp_path):
    Log(tmp_path, "PBS_Server", 30, 1 << 20).job("7.head", "bad\n01/01/2027;name\x1b[2J")
    [file] = tmp_path.iterdir()
    stamp = r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d\.\d{3}"
    text = re.escape(r"bad\n01/01/2027;name\x1b[2J")
    assert re.fullmatch(r"\d{8}", file.name)
    assert re.fullmatch(rf"{stamp};08;PBS_Server\.\d+;Job;7\.head;{text}\n", file.read_text())


def test_old_days_go_and_a_large_day_is_rolled_a_bounded_number_of_times(tmp_path):
    (tmp_path / "20010101").touch()
    log = Log(tmp_path, "pbs_mom", 30, 100)
    for number in range(50):
        log.system(f"line {number}")
    files = sorted(tmp_path.iterdir())
    assert [file.suffix for file in files] == ["", ".1", ".2", ".3", ".4", ".5"]
    assert files[0].read_text().endswith("line 49\n")


def test_a_log_that_cannot_be_written_is_no_error_and_recovers(tmp_path):
    blocked = tmp_path / "logs"
    blocked.touch()
    log = Log(blocked, "pbs_mom", 30, 1 << 20)
    log.error("lost")
    blocked.unlink()
    log.error("kept")
    assert next(blocked.iterdir()).read_text().endswith(";kept\n")


def test_only_the_daemon_can_read_its_logs_old_or_new(tmp_path):
    directory, elsewhere = tmp_path / "logs", tmp_path / "elsewhere"
    directory.mkdir()
    for path in (directory / "29990101", directory / "29990101.gz", elsewhere):
        path.touch()
        path.chmod(0o644)
    directory.chmod(0o755)
    (directory / "link").symlink_to(elsewhere)
    Log(directory, "pbs_mom", 30, 1 << 20).system("started")
    assert [path.stat().st_mode & 0o777 for path in directory.glob("[0-9]*")] == [0o600] * 3
    assert (directory.stat().st_mode & 0o007, elsewhere.stat().st_mode & 0o777) == (0, 0o644)
