"""The record, the checks and the detection of hardware."""

import asyncio
import os
import subprocess
import threading

import pytest
from msgspec.structs import replace

from tests.mom.orders import run_id
from torsion.model.job.run import EndKind, Obit
from torsion.model.reasons import because
from torsion.mom.events import CheckHealth, Send
from torsion.mom.node import checks, health
from torsion.mom.node.hardware import find_gpus, gpu_variables
from torsion.mom.node.node_config import NodeConfig
from torsion.mom.report_batcher import ReportBatcher
from torsion.mom.spool import Spool, lean_python
from torsion.mom.supervisor import run_record
from torsion.mom.supervisor.processes.children import LaunchError, find_account
from torsion.protocol.mom import PartReport

ACCOUNT = run_record.Account("ana", 1000, "ana", 1000, (1000,), "/home/ana", "/bin/sh")
FOOTPRINT = run_record.RunRecord("1.head", ACCOUNT, "boot", b"cookie", "/tmp/x", (), (), "", {})


def test_an_ending_takes_no_new_space_and_a_torn_one_is_not_believed(tmp_path):
    path, obit = tmp_path / "record", Obit(EndKind.EXITED, 3, because("over_time"))
    assert run_record.read(str(path)) is None
    run_record.create(str(path), FOOTPRINT)
    size = path.stat().st_size
    assert run_record.read(str(path)) == (FOOTPRINT, None)
    run_record.finish(str(path), obit)
    assert (run_record.read(str(path)), path.stat().st_size) == ((FOOTPRINT, obit), size)
    path.write_bytes(path.read_bytes().replace(b"exit_status\x03", b"exit_status\x00"))
    assert run_record.read(str(path)) == (FOOTPRINT, None)
    path.write_bytes(b"")
    assert run_record.read(str(path)) == (None, None)


def test_a_forgotten_record_is_used_again_and_nothing_of_it_shows(tmp_path):
    spool, old, new = Spool(str(tmp_path)), run_id(1), run_id(2)
    spool.prepare()
    first, second = (run_record.record_path(spool.home, run) for run in (old, new))
    run_record.create(first, replace(FOOTPRINT, tmpdir="/tmp/a-longer-name"))
    run_record.finish(first, Obit(EndKind.EXITED, 3, printed=6, output=b"secret"))
    with open(first, "rb") as held:  # so that a new file could not get the same number
        spool.discard(old, reusable=True)
        assert spool.runs() == []
        spool.lend_spare(new)
        assert run_record.read(second) is None
        run_record.create(second, FOOTPRINT)
        assert os.path.samestat(os.fstat(held.fileno()), os.stat(second))
    assert run_record.read(second) == (FOOTPRINT, None)
    run_record.finish(second, obit := Obit(EndKind.EXITED, 0, printed=4, output=b"mine"))
    assert run_record.read(second) == (FOOTPRINT, obit)
    with pytest.raises(FileExistsError):
        run_record.create(second, FOOTPRINT)
    assert run_record.read(second) == (FOOTPRINT, obit)


def test_a_draft_that_was_never_used_is_found_and_cleared(tmp_path):
    spool = Spool(str(tmp_path))
    spool.prepare()
    run_record.create(run_record.record_path(spool.home, run_id(1)), FOOTPRINT)
    spool.discard(run_id(1), reusable=True)
    spool.lend_spare(run_id(2))
    assert spool.runs() == [run_id(2)]
    spool.discard(run_id(2), reusable=True)
    assert os.listdir(tmp_path / "mom_priv/runs") == ["id"]


def test_a_report_that_can_wait_is_sent_unless_a_later_one_was():
    short, long = (PartReport(run_id(job), "spool", up=True) for job in (1, 2))
    ended = replace(short, obit=Obit(EndKind.EXITED))

    async def story():
        posted = asyncio.Queue()
        outbox = ReportBatcher(posted.put_nowait)
        for effect in (Send(short, can_wait=True), Send(long, can_wait=True), Send(ended)):
            outbox.send(effect)
        assert posted.qsize() == 1
        assert [await posted.get(), await posted.get(), posted.qsize()] == [ended, long, 0]

    asyncio.run(story())


def test_a_spool_keeps_its_id_until_its_records_are_wiped(tmp_path):
    def identity():
        spool = Spool(str(tmp_path))
        spool.prepare()
        return spool.identity()

    first = identity()
    assert identity() == first
    subprocess.run(["rm", "-r", tmp_path / "mom_priv/runs"], check=True)
    assert identity() not in ("", first)


def test_the_fork_server_stays_lean():
    *command, code = lean_python("torsion.mom.supervisor.fork_server")
    listing = code.replace("main()", "print(*sys.modules)")
    loaded = subprocess.run([*command, listing], capture_output=True, text=True, check=True).stdout
    assert "msgspec" in loaded.split()
    assert not {"asyncio", "redis", "ssl", "subprocess", "threading"} & set(loaded.split())


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may run others' jobs")
@pytest.mark.parametrize(
    ("user", "uid", "group", "kind"),
    [
        ("no-such-person", 1234, "", "account_unknown"),
        ("daemon", 4321, "", "account_differs"),
        ("daemon", 1, "root", "group_denied"),
        ("daemon", 1, "no-such-group", "group_denied"),
    ],
)
def test_name_uid_and_group_must_all_match(user, uid, group, kind):
    with pytest.raises(LaunchError) as raised:
        find_account(user, uid, group)
    assert raised.value.reason.kind == kind


def test_a_hung_mount_takes_the_node_out_with_one_thread_and_it_returns(tmp_path, monkeypatch):
    (tmp_path / "mom_priv").mkdir()
    (tmp_path / "mom_priv/config").write_text("$shared_dir /nfs\n")
    answers, calls = threading.Event(), []
    monkeypatch.setattr(checks, "check_shared", lambda path: calls.append(answers.wait()))
    monkeypatch.setattr(health, "ANSWER_SECONDS", 1.0)

    async def story():
        checker = health.Health(NodeConfig("node1", str(tmp_path)), Spool(str(tmp_path)))
        for _ in range(2):
            assert (await checker.check(CheckHealth(), [])).fault.kind == "check_hung"
        answers.set()
        while not calls:
            await asyncio.sleep(0.01)
        assert calls == [True]
        while (await checker.check(CheckHealth(), [])).fault:
            await asyncio.sleep(0.01)

    asyncio.run(story())


def test_gpus_are_found_without_a_library(tmp_path):
    devices = [
        ("0x10de", "0x030200", "nvidia"),
        ("0x10de", "0x030000", "nvidia"),
        ("0x10de", "0x040300", "snd_hda_intel"),  # a card's sound device
        ("0x10de", "0x030000", "nouveau"),
        ("0x1a03", "0x030000", "ast"),  # a server's console
        ("0x10de", "0x030200", None),
    ]
    for number, (vendor, kind, driver) in enumerate(devices):
        device = tmp_path / f"sys/bus/pci/devices/0000:0{number}:00.0"
        device.mkdir(parents=True)
        (device / "vendor").write_text(f"{vendor}\n")
        (device / "class").write_text(f"{kind}\n")
        if driver:
            (device / "driver").symlink_to(f"../../drivers/{driver}")
    found = find_gpus(tmp_path)
    assert (len(found), gpu_variables(found)) == (2, ("CUDA_VISIBLE_DEVICES",))
