from email import message_from_bytes, policy

from torsion.formats.torque import mail
from torsion.protocol.store.commits import Mail


def test_a_jobs_name_cannot_add_a_header():
    for name in ("x\nBcc: eve@lab.example", "=?utf-8?q?x=0ABcc:_eve@lab.example?="):
        sent = mail.as_bytes(Mail("adm", ("ana",), name, "Größe\n.\n"))
        message = message_from_bytes(sent, policy=policy.default)
        assert "Bcc" not in message
        assert "\n" not in message["Subject"]
        assert message.get_content() == "Größe\n.\n"


def test_codes_are_expanded_once():
    assert mail.expand(r"%j is %i\n100%%", {"j": "%i", "i": "7.head"}) == "%i is 7.head\n100%"
