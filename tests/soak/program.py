"""Runs on a test host, as a user: submits each request that it reads, and prints the answer."""

import json
import sys

import msgspec

from torsion.commands.framework.session import Session
from torsion.model.errors import Failure, Refused
from torsion.protocol.client.replies import Submitted
from torsion.protocol.client.requests import Submit

with Session() as session:
    for line in sys.stdin:
        try:
            answer = session.ask(msgspec.json.decode(line, type=Submit), Submitted).id, ""
        except (Failure, Refused) as error:
            answer = "", str(error)
        print(json.dumps(answer), flush=True)
