"""A typed client of the REST API, and the bodies that it shares with torsion_web."""

from torsion.client.connection import ApiError, Client
from torsion.client.forms import Cancellation, JobChanges, NewJob, NewScript, NewTask, Sweep
from torsion.protocol.client.task_views import Phase as State
from torsion.protocol.client.task_views import Status

__all__ = [
    "ApiError",
    "Cancellation",
    "Client",
    "JobChanges",
    "NewJob",
    "NewScript",
    "NewTask",
    "State",
    "Status",
    "Sweep",
]
