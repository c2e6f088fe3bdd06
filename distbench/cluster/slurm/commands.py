"""Runs Slurm's commands directly. submitit follows jobs through sacct, which a cluster without accounting lacks."""

import os
import re
import subprocess

from distbench.core.errors import ClusterError

_TIMEOUT_SECONDS = 120


def _run(*command: str) -> str:
    # The user's SQUEUE_*, SINFO_* and SCANCEL_* variables would filter or reformat the output.
    environment = {key: value for key, value in os.environ.items() if not re.match("S(QUEUE|INFO|CANCEL)_", key)}
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            start_new_session=True,  # A second Ctrl-C must not stop scancel.
        )
    except FileNotFoundError:
        raise ClusterError(f"--executor slurm needs Slurm's commands, and {command[0]} is not on PATH") from None
    except subprocess.TimeoutExpired:
        raise ClusterError(f"{command[0]} gave no answer in {_TIMEOUT_SECONDS} s") from None
    if done.returncode:
        raise ClusterError(f"{command[0]} says: {done.stderr.strip()}")
    return done.stdout


def partition(requested: str | None) -> tuple[str, int]:
    """The name of the requested or default partition, and how many of its nodes can take a job, now or once free."""
    rows = [line.split() for line in _run("sinfo", "--all", "--noheader", "--Node", "--format=%P %N %T").splitlines()]
    names = {row[0].rstrip("*"): row[0].endswith("*") for row in rows}
    name = requested or next((each for each, is_default in names.items() if is_default), "")
    if name not in names:
        lacking = f"partition {name!r}" if name else "default partition"
        raise ClusterError(f"Slurm has no {lacking}; give --partition one of: {', '.join(sorted(names))}")
    usable = {row[1] for row in rows if row[0].rstrip("*") == name and not row[2].startswith(("down", "drain", "fail"))}
    return name, max(len(usable), 1)


def address_of(node: str) -> str:
    """The network address that Slurm has for a node, or else the node's name."""
    found = re.search(r"\bNodeAddr=(\S+)", _run("scontrol", "show", "node", node))
    return found[1] if found else node


def queued(name: str) -> dict[str, tuple[str, str]]:
    """By job id, the state of each unfinished job with this name, and Slurm's reason for that state."""
    answer = _run(
        "squeue", "--all", "--array", "--noheader", f"--user={os.getuid()}", f"--name={name}", "--format=%i %T %r"
    )
    rows = (line.split(maxsplit=2) for line in answer.splitlines())
    return {row[0]: (row[1], "".join(row[2:])) for row in rows if len(row) > 1}


def cancel(name: str) -> None:
    """Cancels all of the user's jobs that have this name."""
    _run("scancel", f"--user={os.getuid()}", f"--name={name}")
