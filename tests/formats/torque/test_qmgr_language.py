import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torsion.formats.torque.listings.qmgr import set_commands
from torsion.formats.torque.qmgr_language import QmgrError, parse_commands, parse_declaration
from torsion.model.errors import Refused
from torsion.protocol.client.requests import QmgrObject

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
CLEAN = """\
# Queues
create queue big-mem
set queue big-mem acl_users = "ana,bo"
set queue big-mem acl_users -= bo
set queue big-mem resources_max.walltime = 02:00:00
set server default_queue = big-mem
"""


def changes(text):
    data = text if isinstance(text, bytes) else text.encode()
    return [
        (
            each.verb,
            each.target,
            *each.names,
            *(f"{a.attribute.lower()}{a.operator}{a.value}" for a in each.assignments),
        )
        for each in parse_declaration(data, "queues")
    ]


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("c q a queue_type=e,enabled=t", ("create", "queue", "a", "queue_type=e", "enabled=t")),
        ("c n c1 np=4 properties=a,b", ("create", "node", "c1", "np=4", "properties=a,b")),
        ("s q a,b@hub Priority+=5", ("set", "queue", "a", "b", "priority+=5")),
        ("s q @hub started = f", ("set", "queue", "@default", "started=f")),
        ("s s hub acl_hosts-=a", ("set", "server", "acl_hosts-=a")),
        ("u s comment", ("unset", "server", "comment")),
        ("u q a Priority, resources_max", ("unset", "queue", "a", "priority", "resources_max")),
        ("d n c1", ("delete", "node", "c1")),
        (
            "s s resources_default.nodes=1:ppn=4",
            ("set", "server", "resources_default.nodes=1:ppn=4"),
        ),
        ("s s comment = 'a; b # c'", ("set", "server", "comment=a; b # c")),
        ("s s comment = „Umzug – bald“", ("set", "server", "comment=Umzug – bald")),
        ("active queue a\nset queue started = f", ("set", "queue", "a", "started=f")),
    ],
)
def test_commands_mean_what_they_do_in_torque(text, meaning):
    assert changes(text) == [meaning]


@pytest.mark.parametrize(
    "value",
    ["Down on Friday; sorry", "it's in room #4", "uname=Linux c1 6.1.0 #1 SMP", "a, b = c", ""],
)
def test_prose_that_torque_prints_without_quotes_loads(value):
    assert changes(f"set node c1 note = {value}") == [("set", "node", "c1", f"note={value}")]


def test_unquoted_prose_ends_where_something_else_begins():
    assert changes("s n c1 note = bad disk, np = 4; s n c1 note = ok; d n c1 # gone") == [
        ("set", "node", "c1", "note=bad disk", "np=4"),
        ("set", "node", "c1", "note=ok"),
        ("delete", "node", "c1"),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        f"\ufeff{CLEAN}".rstrip(),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.replace("-", "–"),
        CLEAN.replace('"ana,bo"', "“ana,bo”"),
        CLEAN.replace('"ana,bo"', "‘ana,bo’").replace("-", "–").encode("cp1252"),
        CLEAN.replace('"ana,bo"', "ana, bo"),
        CLEAN.replace("set queue", "SET Queue").replace("acl_users", "ACL_Users"),
        CLEAN.replace(" = ", "="),
        CLEAN.replace(" = ", " = \\\r\n  "),
        CLEAN.replace("\n", "  # für's Labor\n\n").encode("latin-1"),
        CLEAN.replace("\nset", "; set"),
        CLEAN.replace("\n", " # from C:\\pbs\\\n"),
        "Max open servers: 9\n" + CLEAN.replace("set", "Qmgr: set"),
    ],
)
def test_text_as_people_save_it_reads_like_the_clean_one(saved):
    assert changes(saved) == changes(CLEAN)
    assert len(changes(CLEAN)) == 5


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("frobnicate", "'frobnicate' is not a command"),
        ("set job 1 x = 1", "comes server, queue, node"),
        ("set queue a max_runing = 4", "did you mean max_running?"),
        ("set queue a max_queuable = 5,000", "'000' is not followed by ="),
        ("set queue a resources_max.mem = 4 gb", "stray blank"),
        ("set queue a acl_users = ana bo", "stray blank"),
        ("set queue a acl_users = ana, enabled", "'enabled' is not followed by ="),
        ("set queue a enabled", "not followed by ="),
        ("set queue a enabled =", "has no value"),
        ("set queue a", "name an attribute"),
        ("set queue enabled = t", "name the queue"),
        ("unset queue a enabled = t", "no values"),
        ("create queue my queue", "stray blank"),
        ("delete queue a b", "parted by commas"),
        ("create server", "the server cannot be created"),
        ('set server comment = "open', "never closed"),
        ("set server comment = caf\udce9", "0xe9 is not UTF-8"),
    ],
)
def test_a_doubtful_line_is_named_with_its_cause(line, words):
    with pytest.raises(Refused, match=f"queues:3: .*{re.escape(words)}"):
        changes(f"create \\\n queue a\n{line}\n".encode(errors="surrogateescape"))


def test_a_mistake_costs_only_its_own_line():
    read = list(parse_commands(b"p s\nnonsense; p s\nl q a", "stdin"))
    assert [isinstance(each, QmgrError) for each in read] == [False, True, False]


printable = st.text(st.sampled_from("a \"'“”,;#=\\–") | st.characters(), min_size=1).filter(
    str.isprintable
)
words = st.from_regex(r"[a-z@*.+;#'\"=\\-]{1,8}", fullmatch=True)


@seeded
@given(printable, words, st.lists(words, min_size=1))
def test_whatever_is_printed_loads_again(comment, sender, users):
    values = [("comment", comment), ("mail_from", sender), ("acl_users", ",".join(users))]
    assert [change[2] for change in changes(set_commands(QmgrObject.SERVER, "", values))] == [
        f"comment={comment}",
        f"mail_from={sender}",
        f"acl_users={users[0]}",
        *(f"acl_users+={user}" for user in users[1:]),
    ]


pieces = ["s ", "u ", "c ", "p ", "q ", "n ", "a", "note", "acl_users", *"=+-,;#\"'“@. \n\\"]


@seeded
@given(st.binary() | st.lists(st.sampled_from(pieces)).map(lambda each: "".join(each).encode()))
def test_no_text_crashes_the_parser(data):
    with suppress(Refused):
        for statement in parse_commands(data, "stdin"):
            assert statement.source.startswith("stdin:")
