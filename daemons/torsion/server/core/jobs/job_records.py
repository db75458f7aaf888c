"""Records what happens to a job: in its trace, in the accounting file and by mail."""

from torsion.formats.reasons import sentence
from torsion.formats.torque import mail
from torsion.model.cluster.account_names import mail_address
from torsion.model.job.job import Job
from torsion.model.job.run import Run
from torsion.model.reasons import Reason
from torsion.model.text import one_line
from torsion.protocol.client.replies import TraceLine
from torsion.protocol.store.commits import Accounted, Mail, Traced
from torsion.server.core.state import ServerState

BEGUN = "Begun execution"
TERMINATED = "Execution terminated"
ABORTED = "Aborted by PBS Server"
HELD = "Held by PBS Server"


def trace(
    state: ServerState, job: Job, text: str, member: int | None = None, source: str = "S"
) -> None:
    if member is not None and not job.has_members:
        member = None
    state.write(Traced(job.number, TraceLine(state.now, source, one_line(text), member)))
    state.log("Job", state.id_of(job, member), text)


def account(state: ServerState, job: Job, kind: str, text: str, member: int | None = None) -> None:
    if job.from_clusrun:
        return  # it uses no slot, and the log has who ran what
    text, member = one_line(text), member if job.has_members else None
    state.write(Accounted(state.now, f"{kind};{one_line(state.id_of(job, member))};{text}"))
    if text:
        state.write(Traced(job.number, TraceLine(state.now, "A", text, member)))


def note_member(
    state: ServerState, job: Job, member: int, started: str, ended: str, traced: str
) -> None:
    """Writes a series member's S record, if `started` is given, its E record and a trace line."""
    job_id, now = state.id_of(job, member), state.now
    if started:
        state.write(Accounted(now, one_line(f"S;{job_id};{started}")))
    state.write(Accounted(now, one_line(f"E;{job_id};{ended}")))
    state.write(Traced(job.number, TraceLine(now, "S", traced, member)))


def mail_owner(
    state: ServerState, job: Job, points: str, headline: str, reason: Reason | None, run: Run | None
) -> None:
    """Sends mail if the job asked for any of `points`. As in Torque, `n` does not stop `a`."""
    settings, asked = state.settings, job.spec.mail_points
    forced = "a" in points and not settings.flag("no_mail_force")
    if "p" in asked or not (forced or set(points) & set(asked)):
        return
    codes = mail.job_codes(job, state.id_of(job), run, headline, sentence(reason) if reason else "")
    subject = mail.expand(settings.text("mail_subject_fmt") or mail.SUBJECT, codes)
    body = mail.expand(settings.text("mail_body_fmt"), codes) or mail.job_body(codes)
    _send(state, job.spec.mail_users or (job.owner.user,), subject, body)


def mail_operator(state: ServerState, node: str, event: str) -> None:
    state.log("node", node, event)
    subject = f"{state.site.name}: node {node} {event.partition(':')[0]}"
    _send(state, tuple(state.settings.items("operator_mail")), subject, f"Node {node} {event}\n")


def _send(state: ServerState, recipients: tuple[str, ...], subject: str, body: str) -> None:
    domain = state.settings.text("mail_domain")
    if recipients and domain != "never":
        full = tuple(mail_address(to, domain) for to in recipients)
        state.write(Mail(state.settings.text("mail_from"), full, subject, body))
