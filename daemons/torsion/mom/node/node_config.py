"""What this node is, as far as starting a job goes."""

from torsion.formats.torque.mom_config import MomConfig
from torsion.model.job.spec import Environment
from torsion.model.record import Record


class NodeConfig(Record, frozen=True):
    host: str
    home: str
    config: MomConfig = MomConfig()
    environment: Environment = {}  # pbs_environment
    gpu_variables: tuple[str, ...] = ("CUDA_VISIBLE_DEVICES",)
