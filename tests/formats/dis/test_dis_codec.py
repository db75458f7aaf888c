"""DIS and the messages that are made of it."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.libtorque import encoded, read_reply, request
from torsion.formats.dis import batch_replies, batch_requests, codec, task_messages, vouching
from torsion.formats.dis.batch_requests import BatchAttribute, BatchObject, BatchRequest, Kind
from torsion.formats.dis.job_attributes import JobAttributes, without_loopback

NUMBERS = st.integers(-(1 << 63), (1 << 64) - 1)
TEXTS = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=20)
NAMES = st.text("abc_", min_size=1, max_size=5)


def decoded(grammar, data, step=1 << 20, most=1 << 20):
    decoder, messages = codec.Decoder(grammar, most), []
    for start in range(0, len(data), step):
        decoder.feed(data[start : start + step])
        messages += iter(decoder.take, None)
    return messages


@pytest.mark.parametrize(
    ("value", "data"),
    [(0, b"+0"), (-7, b"-7"), (19, b"2+19"), (15001, b"5+15001"), (10**9, b"210+1000000000")],
)
def test_numbers_are_written_as_torque_writes_them(value, data):
    assert codec.number(value) == data


@given(st.lists(NUMBERS), st.lists(st.binary(max_size=300)), st.integers(1, 40))
def test_what_is_written_reads_back_however_it_is_split(numbers, strings, step):
    assert decoded(codec.read_number, b"".join(map(codec.number, numbers)), step) == numbers
    assert decoded(codec.read_bytes, b"".join(map(codec.string, strings)), step) == strings


@given(
    TEXTS,
    st.lists(st.builds(BatchAttribute, NAMES, NAMES | st.just(""), TEXTS, st.integers(0, 9))),
    TEXTS,
)
def test_a_request_is_whole_only_with_its_last_byte(queue, attributes, extension):
    triples = [(each.full_name, each.value, each.operator) for each in attributes]
    data = request(Kind.QUEUE_JOB, "", queue.encode(), triples, extension=extension)
    expected = BatchRequest(1, text=queue, attributes=tuple(attributes), extension=extension)
    assert decoded(batch_requests.read_request, data[:-1], 7) == []
    assert decoded(batch_requests.read_request, data * 2, 7) == [expected] * 2


@given(st.dictionaries(NAMES, st.text(max_size=20)), st.text(max_size=20))
def test_a_reply_holds_no_nul_whatever_a_user_has_stored(values, name):
    entry = batch_replies.StatusWriter(BatchObject.JOB, ()).entry(name, [*values.items()])
    data = b"".join(batch_replies.listing(batch_replies.ReplyKind.STATUS, [entry]))
    ((_, entries),) = decoded(read_reply, data)
    assert b"\0" not in data
    assert [list(each) for each in entries.values()] == [list(values)]


@given(
    st.sampled_from([b"", b"+2+22+19", b"+2+2+1+0+0+0", b"+5+2+0+03+102", b"1|"]),
    st.lists(st.sampled_from([bytes([each]) for each in b"++-|012399a\0"])).map(b"".join),
)
def test_any_bytes_are_read_or_called_malformed(start, rest):
    for grammar in (
        batch_requests.read_request,
        task_messages.read_request,
        vouching.read_question,
    ):
        outcomes = []
        for step in (1, 1000):
            outcomes.append("malformed")
            with suppress(codec.Malformed):
                outcomes[-1] = decoded(grammar, start + rest, step)
        assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(
    "data",
    [
        encoded(2, 2, 19, 1 << 21),
        encoded(2, 2, 19, -1),
        encoded(2, 2, 16, "", 501),
        encoded(2, 2, 19, "a\0b"),
        encoded(2, 3),
        b"299",
        b"11",
        b"2+1_",
        b"2+ 2",
    ],
)
def test_a_bad_count_or_length_is_refused_before_its_bytes_come(data):
    with pytest.raises(codec.Malformed):
        decoded(batch_requests.read_request, data)


@given(st.dictionaries(NAMES, TEXTS))
def test_escaped_variables_arrive_unchanged(variables):
    pairs = (f"{name}={value}" for name, value in variables.items())
    text = ",".join(pair.replace("\\", "\\\\").replace(",", "\\,") for pair in pairs)
    found = JobAttributes([BatchAttribute("Variable_List", "", text)]).environment
    assert found == {name.encode(): value.encode() for name, value in variables.items()}


def test_the_name_that_libtorque_dialled_stands_for_this_server():
    names = ("41.localhost:15005", "41.head@localhost", "q@127.0.0.1", "41.localhost2")
    assert list(map(without_loopback, names)) == ["41", "41.head", "q", "41.localhost2"]
    depend = r"afterok:1.localhost:2:3.localhost\:15005@localhost\:15005:4.head"
    assert (
        JobAttributes([BatchAttribute("depend", "", depend)]).choices.depend
        == "afterok:1:2:3:4.head"
    )
