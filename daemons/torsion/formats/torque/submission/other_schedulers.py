"""Recognises the directives of other schedulers, which to qsub are only comments."""

import re
from typing import NamedTuple

from torsion.formats.typography import DASHES

_OPTION = rf"\s*[-{DASHES}]{{1,2}}[A-Za-z]"
_LOADLEVELER_KEYWORDS = (
    "account_no|arguments|class|comment|environment|error|executable|initialdir|input|job_name"
    "|job_type|network\\.\\w+|node|node_usage|notification|notify_user|output|requirements"
    "|resources|shell|step_name|tasks_per_node|total_tasks|wall_clock_limit|bg_size"
)
_PATTERNS = {
    "Slurm": rf"(#SBATCH)(?:{_OPTION}|\s+[\w-]+=\S)",
    "Grid Engine": rf"(#\$){_OPTION}",
    "LSF": rf"(#BSUB){_OPTION}",
    "LoadLeveler": rf"(?i)(#\s*@)\s*(?:(?:{_LOADLEVELER_KEYWORDS})\s*=|queue\s*$)",
    "Moab": rf"(#MSUB|#MOAB){_OPTION}",
    "Cobalt": rf"(#COBALT){_OPTION}",
    "Flux": rf"(#\s?flux:|#FLUX){_OPTION}",
    "OAR": rf"(#OAR){_OPTION}",
    "Fujitsu's scheduler": rf"(#PJM){_OPTION}",
    "NQS": rf"(#QSUB|#\s?@\$){_OPTION}",
    "HyperQueue": rf"(#HQ){_OPTION}",
    "JSUB": rf"(#JSUB){_OPTION}",
    "Donau": rf"(#DSUB){_OPTION}",
    "OpenCCS": rf"(#CCS){_OPTION}",
}
# Letter case counts, since `#sbatch -N 2 job.sh` is a command that was commented out.
_DIRECTIVES = {name: re.compile(pattern) for name, pattern in _PATTERNS.items()}


class ForeignDirective(NamedTuple):
    line: int
    scheduler: str
    prefix: str

    def refusal(self, our_prefix: str) -> str:
        way_out = f"write them as {our_prefix} lines, such as {our_prefix} -l walltime=1:00:00"
        if self.scheduler == "Moab":
            way_out = f"msub's options are qsub's, so submit with qsub -C '{self.prefix}'"
        elif self.scheduler == "Slurm":
            way_out = f"submit it with sbatch, or {way_out}"
        return (
            f"{self.prefix} lines are for {self.scheduler}, and the script has no {our_prefix} "
            f"line, so what they ask for would be ignored; {way_out}. "
            "If qsub's command line asks for all that the job needs, add -C '' to it"
        )


def foreign_directive(number: int, comment: str) -> ForeignDirective | None:
    for scheduler, pattern in _DIRECTIVES.items():
        if found := pattern.match(comment):
            return ForeignDirective(number, scheduler, found[1])
    return None
