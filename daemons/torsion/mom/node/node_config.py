"""The node's name, home directory and configuration, as far as starting a job needs them."""

from torsion.formats.torque.mom_config import MomConfig
from torsion.model.job.spec import Environment
from torsion.model.record import Record
from torsion.mom.gpus.cards import CUDA, LocalGpu
from torsion.protocol.supervisor import LimitRule


class NodeConfig(Record, frozen=True):
    host: str
    home: str
    config: MomConfig = MomConfig()
    environment: Environment = {}  # This is read from the file pbs_environment.
    limit_rules: tuple[LimitRule, ...] = ()
    gpus: tuple[LocalGpu, ...] = ()  # by number
    can_fence: bool = False  # Whether a job can be kept from opening a device.

    @property
    def gpu_variables(self) -> tuple[str, ...]:
        """ROCm would apply CUDA's variable on top of its own, so only those needed are set."""
        return tuple(sorted({each.variable for each in self.gpus} or {CUDA}))
