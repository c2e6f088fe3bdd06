"""What each job asks of Slurm."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from distbench.core.errors import ClusterError
from distbench.core.strategies import GPU_NODES_VARIABLE

DEFAULT_MINUTES = 120

# A job is warned 90 s before its time is up, and then queues again.
_LEAST_MINUTES = 3

_OURS = (
    "array",
    "job-name",
    "nodes",
    "ntasks",
    "ntasks-per-node",
    "output",
    "error",
    "signal",
    "wait",
    "wrap",
    "time",
    "partition",
)


@dataclass(frozen=True)
class Resources:
    partition: str | None = None
    gpus: int | None = None
    cpus: int | None = None
    minutes: int = DEFAULT_MINUTES
    most_nodes: int | None = None
    extra: dict[str, str | bool] = field(default_factory=dict)

    @property
    def variables(self) -> dict[str, str]:
        """For the command and its jobs alike."""
        otherwise = any(name.startswith("gpus") for name in self.extra) or "gpu" in str(self.extra.get("gres"))
        return (
            {GPU_NODES_VARIABLE: "1"}
            if self.gpus or otherwise
            else {GPU_NODES_VARIABLE: "0", "CUDA_VISIBLE_DEVICES": ""}
        )


def parse_minutes(text: str) -> int:
    """In the forms of sbatch's --time."""
    if match := re.fullmatch(r"([0-9]{1,4})-([0-9]{1,4})(?::([0-9]{1,2})(?::([0-9]{1,2}))?)?", text):
        days, hours, minutes, seconds = (int(each or 0) for each in match.groups())
    elif match := re.fullmatch(r"(?:([0-9]{1,4}):(?=.*:))?([0-9]{1,6})(?::([0-9]{1,2}))?", text):
        days, (hours, minutes, seconds) = 0, (int(each or 0) for each in match.groups())
    else:
        raise ClusterError(f"--time must be minutes, HOURS:MINUTES:SECONDS or DAYS-HOURS, not {text!r}")
    total = (days * 24 + hours) * 60 + minutes + bool(seconds)
    if total < _LEAST_MINUTES:
        raise ClusterError(f"--time must be at least {_LEAST_MINUTES} minutes, and {text!r} is {total}")
    return total


def parse_extra(texts: Sequence[str]) -> dict[str, str | bool]:
    extra: dict[str, str | bool] = {}
    for text in texts:
        if not (match := re.fullmatch(r"(?:--)?([a-z][a-z_-]+)(?:=([^\n\r]+))?", text)):
            raise ClusterError(f"--sbatch takes one of sbatch's long options, such as mem=16G, not {text!r}")
        if (name := match[1].replace("_", "-")) in _OURS:
            raise ClusterError(f"--sbatch cannot set {name}: distbench does, or has an option of its own for it")
        extra[name.replace("-", "_")] = match[2] or True
    return extra
