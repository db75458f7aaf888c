from torsion.bus.store.commit_marks import Mark, MarkFile, MarkSigner, Witnesses
from torsion.bus.store.position import Position
from torsion.runtime.settings import Credential

SERVER = Credential("server", "secret")
SNAPSHOT = Position().in_new_epoch(1000, nonce=1)._replace(commit=10, confirmed=9)
LATER = Mark.of(SNAPSHOT._replace(commit=20), 20)


def test_a_lost_commit_is_missed_even_after_its_number_has_been_given_again():
    went_on = SNAPSHOT.in_new_epoch(2000, nonce=2)._replace(commit=50)
    assert LATER.is_missing_from(SNAPSHOT)
    assert LATER.is_missing_from(went_on)
    assert not Mark.of(SNAPSHOT, 10).is_missing_from(went_on)
    assert not LATER.is_missing_from(went_on._replace(restored=2000))


def test_a_store_from_before_the_upgrade_has_gone_back_unless_the_earlier_release_wrote_since():
    before = Position(unnumbered=(1000, 5))
    upgraded = before.in_new_epoch(2000, nonce=1)
    mark = Mark.of(upgraded._replace(commit=20), 20)
    rolled_back = upgraded._replace(unnumbered=(3000, 9))
    for position, missing in ((before, True), (rolled_back, False)):
        assert mark.is_missing_from(position) is missing
        assert mark.is_missing_from(position.in_new_epoch(4000, nonce=2)) is missing


def test_a_node_that_knows_only_a_store_from_long_ago_raises_no_alarm(tmp_path):
    witnesses, reinstalled = Witnesses("head", SERVER, tmp_path), Position().in_new_epoch(5000, 9)
    assert not witnesses.note("n1", MarkSigner(SERVER).sign(LATER), reinstalled)


def test_a_node_cannot_make_up_a_commit(tmp_path):
    witnesses = Witnesses("head", SERVER, tmp_path)
    genuine = MarkSigner(SERVER).sign(LATER)
    forged = MarkSigner(Credential("host:n1", "other")).sign(LATER)
    for mark in (b"", b"junk", forged, genuine[:4] + forged[4:]):
        assert not witnesses.note("n1", mark, SNAPSHOT)
    assert witnesses.loss(SNAPSHOT) == ""
    assert witnesses.note("n1", genuine, SNAPSHOT)
    assert "lacks commit 20, which n1 saw" in witnesses.loss(SNAPSHOT)


def test_the_highest_mark_outlasts_a_restart_until_a_restore_or_a_new_secret(tmp_path):
    sign = MarkSigner(SERVER).sign
    for mark in (LATER, Mark.of(SNAPSHOT, 5)):
        MarkFile(tmp_path).note(sign(mark))
    assert MarkFile(tmp_path).highest == sign(LATER)
    rekeyed = MarkSigner(Credential("server", "new")).sign(Mark.of(SNAPSHOT, 1))
    for replacing in (sign(Mark(2000, 11, 2000, 2)), rekeyed):
        MarkFile(tmp_path).note(replacing)
        assert MarkFile(tmp_path).highest == replacing


def test_the_list_of_epochs_is_bounded_and_a_head_that_was_away_for_longer_is_only_behind():
    position = SNAPSHOT
    for nonce in range(1000):
        position = position.in_new_epoch(0, nonce)._replace(confirmed=position.commit)
    assert len(position.epochs) <= 200
    assert position.shares(SNAPSHOT, SNAPSHOT.commit)
