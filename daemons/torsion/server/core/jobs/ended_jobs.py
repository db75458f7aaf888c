"""An index of the jobs that have ended but are not yet in the history, by owner and time."""

from bisect import bisect_left, insort

from torsion.model.job.job import Job
from torsion.protocol.client.history import Position


class EndedJobs:
    def __init__(self) -> None:
        self.by_user: dict[str, list[Position]] = {}  # each list is sorted

    def replace_job(self, old: Job | None, new: Job | None) -> None:
        if new and new.ended:
            insort(self.by_user.setdefault(new.owner.user, []), (new.ended_at, new.number))
        if old and old.ended:
            own = self.by_user[old.owner.user]
            del own[bisect_left(own, (old.ended_at, old.number))]
            if not own:
                del self.by_user[old.owner.user]

    def latest(self, user: str, below: Position, since: float, most: int) -> list[Position]:
        own = self.by_user.get(user, [])
        end = bisect_left(own, below)
        return own[max(end - most, bisect_left(own, (since, 0))) : end][::-1]
