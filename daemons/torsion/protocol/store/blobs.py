"""Scripts, environments and task definitions are stored once, under their hashes."""

from hashlib import blake2b

from torsion.model.job.job import Job
from torsion.protocol.store.purged_job import PurgedJob


def blob_digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def blobs_of(job: Job | PurgedJob) -> list[str]:
    """Returns a hash for each use that the job makes of a blob."""
    digests = (task.spec.script or task.spec.definition for task in job.tasks)
    return [job.environment, *filter(None, digests)]
