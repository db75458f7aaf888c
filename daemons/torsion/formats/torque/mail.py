"""Writes mail about jobs in Torque's layout, with the cause of the event added."""

import re
from email.message import EmailMessage

from torsion.model.job.job import Job
from torsion.model.job.naming import stream_path_of
from torsion.model.job.run import Run
from torsion.model.text import one_line
from torsion.model.units import format_duration
from torsion.protocol.store.commits import Mail

SUBJECT = "PBS JOB %i"


def job_codes(job: Job, job_id: str, run: Run | None, headline: str, cause: str) -> dict[str, str]:
    """What the `%` codes of mail_subject_fmt and mail_body_fmt stand for."""
    details = [cause] if cause else []
    if job.ended:
        details.append(f"Exit_status={job.exit_status}")
    if run and run.ended_at:
        usage = run.usage
        details += [
            f"resources_used.cput={format_duration(usage.cput)}",
            f"resources_used.mem={usage.mem // 1024}kb",
            f"resources_used.walltime={format_duration(usage.walltime)}",
        ]
    return {
        "i": job_id,
        "j": job.spec.name,
        "h": run.exec_host if run else "",
        "m": headline,
        "r": headline,
        "d": "\n".join(details),
        "k": stream_path_of(job, "e") if job.origin.has_output_files else "",
        "l": stream_path_of(job, "o") if job.origin.has_output_files else "",
    }


def job_body(codes: dict[str, str]) -> str:
    lines = [
        f"PBS Job Id: {codes['i']}",
        f"Job Name:   {codes['j']}",
        codes["h"] and f"Exec host:  {codes['h']}",
        codes["m"],
        codes["d"],
        codes["k"] and f"Error_Path: {codes['k']}",
        codes["l"] and f"Output_Path: {codes['l']}",
    ]
    return "".join(f"{line}\n" for line in lines if line)


def expand(template: str, codes: dict[str, str]) -> str:
    known = {f"%{code}": text for code, text in codes.items()}
    known |= {"%%": "%", r"\n": "\n", r"\t": "\t"}
    return re.sub(r"[%\\].", lambda match: known.get(match[0], match[0]), template)


def as_bytes(mail: Mail) -> bytes:
    message = EmailMessage()
    message["From"] = one_line(mail.sender)
    message["To"] = ", ".join(mail.recipients)
    # `=?` would let a job's name smuggle in encoded text, line breaks included.
    message["Subject"] = one_line(mail.subject).replace("=?", "= ?")
    message["Auto-Submitted"] = "auto-generated"
    message["Precedence"] = "bulk"
    message.set_content(mail.body)
    return message.as_bytes()
