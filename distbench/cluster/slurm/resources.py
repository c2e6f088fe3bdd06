"""The resources that each job requests from Slurm."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from distbench.core.errors import ClusterError
from distbench.core.strategies import GPU_NODES_VARIABLE

DEFAULT_MINUTES = 120

# A job is signalled 90 s before its time limit and is then requeued, so a shorter limit would leave no time to work.
_MIN_MINUTES = 3

# --sbatch cannot set these, because distbench sets them itself or has its own option for them.
_RESERVED_OPTIONS = (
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
    """The user's Slurm options. `gpus` and `cpus` are per node, and `extra` holds the options given with --sbatch."""

    partition: str | None = None
    gpus: int | None = None
    cpus: int | None = None
    minutes: int = DEFAULT_MINUTES
    max_nodes: int | None = None
    extra: dict[str, str | bool] = field(default_factory=dict)

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that say whether the nodes have GPUs, for the submitting command and its jobs."""
        gpus_in_extra = any(name.startswith("gpus") for name in self.extra) or "gpu" in str(self.extra.get("gres"))
        return (
            {GPU_NODES_VARIABLE: "1"}
            if self.gpus or gpus_in_extra
            else {GPU_NODES_VARIABLE: "0", "CUDA_VISIBLE_DEVICES": ""}
        )


def parse_minutes(text: str) -> int:
    """Parses a time in any of the forms of sbatch's --time, and rounds it up to minutes."""
    if match := re.fullmatch(r"([0-9]{1,4})-([0-9]{1,4})(?::([0-9]{1,2})(?::([0-9]{1,2}))?)?", text):
        days, hours, minutes, seconds = (int(each or 0) for each in match.groups())
    elif match := re.fullmatch(r"(?:([0-9]{1,4}):(?=.*:))?([0-9]{1,6})(?::([0-9]{1,2}))?", text):
        days, (hours, minutes, seconds) = 0, (int(each or 0) for each in match.groups())
    else:
        raise ClusterError(f"--time must be minutes, HOURS:MINUTES:SECONDS or DAYS-HOURS, not {text!r}")
    total = (days * 24 + hours) * 60 + minutes + bool(seconds)
    if total < _MIN_MINUTES:
        raise ClusterError(f"--time must be at least {_MIN_MINUTES} minutes, and {text!r} is {total}")
    return total


def parse_extra(texts: Sequence[str]) -> dict[str, str | bool]:
    """Parses the values of --sbatch into submitit's parameters. An option without a value becomes True."""
    extra: dict[str, str | bool] = {}
    for text in texts:
        if not (match := re.fullmatch(r"(?:--)?([a-z][a-z_-]+)(?:=([^\n\r]+))?", text)):
            raise ClusterError(f"--sbatch takes one of sbatch's long options, such as mem=16G, not {text!r}")
        if (name := match[1].replace("_", "-")) in _RESERVED_OPTIONS:
            raise ClusterError(f"--sbatch cannot set {name}: distbench does, or has an option of its own for it")
        extra[name.replace("-", "_")] = match[2] or True
    return extra
