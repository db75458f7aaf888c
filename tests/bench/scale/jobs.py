"""What 200 users submit. Each has one script, and each job its own name and options."""

import random

from torsion.model.job.spec import Identity, JobSpec
from torsion.protocol.client.requests import Submit

USERS = [Identity(f"user{n}", 2000 + n, f"lab{n % 20}", (f"lab{n % 20}",)) for n in range(200)]
SHORT = [{"nodes": "1:ppn=1", "walltime": "00:10:00"}]
_SIZES = [
    *({"ncpus": str(slots)} for slots in (1, 2, 4, 8, 16)),
    {"ncpus": "4", "mem": "12gb"},
    *({"nodes": f"{nodes}:ppn=64"} for nodes in (1, 4, 32, 256)),
]
MIXED = [size | {"walltime": f"{time}:00"} for size in _SIZES for time in ("0:10", "1:00", "24:00")]
LONG_SLOTS = 8
LONG = [{"ncpus": str(LONG_SLOTS), "walltime": f"{hours}:00:00"} for hours in (1, 4, 24)]


def submissions(requests, seed=1):
    """Without end."""
    rng = random.Random(seed)
    for number in range(2**62):
        user = rng.choice(USERS)
        home, name = f"/home/{user.user}", f"sample-{number}"
        spec = JobSpec(
            name, rng.choice(requests), workdir=f"{home}/study", submit_args=f"-N {name} run.pbs"
        )
        variables = {
            b"PBS_O_HOME": home.encode(),
            b"PBS_O_LOGNAME": user.user.encode(),
            b"PBS_O_PATH": b"/usr/local/bin:/usr/bin:/bin",
            b"PBS_O_SHELL": b"/bin/bash",
        }
        script = f"#!/bin/sh\ncd {home}/study\n./analyse $PBS_JOBNAME\n".encode()
        yield Submit(spec, script, variables), user
