"""The node's name, home directory and configuration, as far as starting a job needs them."""

from torsion.formats.torque.mom_config import MomConfig
from torsion.model.job.spec import Environment
from torsion.model.record import Record


class NodeConfig(Record, frozen=True):
    host: str
    home: str
    config: MomConfig = MomConfig()
    environment: Environment = {}  # This is read from the file pbs_environment.
    gpu_variables: tuple[str, ...] = ("CUDA_VISIBLE_DEVICES",)
