"""A real Slurm with two nodes, in a network namespace of its own that has only loopback."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
_PROGRAMS = ["slurmctld", "slurmd", "sbatch", "munged", "unshare", "nsenter", "ip"]

_CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
KillWait=5
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=one NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=1
NodeName=two NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=1
PartitionName=main Nodes=one,two Default=YES MaxTime=1-0
PartitionName=urgent Nodes=one,two PriorityTier=2
"""


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return found


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def private_network():
    """Gives the words that put a command in it. TensorFlow's server listens on every interface that it finds."""
    missing = [name for name in ("unshare", "nsenter", "ip") if not shutil.which(name, path=_PATH)]
    if missing or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("it needs a network namespace, and so root, util-linux and iproute2")
    # With 127.0.0.1 alone, getaddrinfo() would tell Slurm that there is no IPv4.
    script = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up && exec sleep infinity"
    with started("unshare", "--net", "sh", "-c", script, stdout=subprocess.PIPE, env={"PATH": _PATH}) as holder:
        assert holder.stdout.readline() == b"up\n"
        yield ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]


@dataclass
class Slurm:
    inside: list[str]
    environment: dict[str, str]

    def ask(self, *command):
        return subprocess.run([*self.inside, *command], env=self.environment, capture_output=True, text=True).stdout

    def jobs(self, *filters):
        return self.ask("squeue", "--array", "--noheader", "--format=%i", *filters).split()


@contextlib.contextmanager
def two_nodes():
    if missing := [name for name in _PROGRAMS if not shutil.which(name, path=_PATH)]:
        pytest.skip(f"{missing[0]} is missing; on Debian, install slurmctld slurmd slurm-client munge iproute2")
    with contextlib.ExitStack() as ending:
        inside = ending.enter_context(private_network())
        folder = Path(ending.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))  # a socket's path is short
        (folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder))
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        slurm = Slurm(inside, os.environ | {"PATH": _PATH, "SLURM_CONF": str(folder / "slurm.conf")})

        def start(*command):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            ending.enter_context(started(*inside, *command, env=slurm.environment, cwd=folder, **quiet))

        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for((folder / "munge.socket").exists, 30)
        start("slurmctld", "-D")
        for node in ("one", "two"):
            start("slurmd", "-D", "-N", node)
        wait_for(lambda: slurm.ask("sinfo", "--noheader", "--partition=main", "--format=%D %t") == "2 idle\n", 60)
        try:
            yield slurm
        finally:
            slurm.ask("scancel", "--user=root")
            wait_for(lambda: not slurm.jobs(), 60)
