"""What a run costs. Amounts are in slot-seconds, which are whole so that sums are exact."""

from torsion.model.record import Record


class RunCharge(Record, frozen=True):
    """It is fixed at the start, and stored with the run. So a reservation ends with its run."""

    rate: float  # slot-seconds for each second
    account: str = ""  # empty unless the site keeps a balance for the job's account
    reserved: int = 0  # the cost of the whole walltime; 0 if the job has none
    charged: int = 0  # set when the run has ended


def slot_hours(slot_seconds: float) -> str:
    """Small amounts get more digits, so that two which differ do not look alike."""
    hours = slot_seconds / 3600
    return f"{hours:.{2 if abs(hours) >= 10 else 4}f}".rstrip("0").rstrip(".")
