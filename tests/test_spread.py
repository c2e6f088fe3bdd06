"""What the chief makes of its nodes' replies: which failure is the cause, and which is no verdict at all."""

from concurrent.futures import Future
from pathlib import Path

import pytest

from distbench.cluster.messages import Open, Run
from distbench.cluster.spread import SpreadSession
from distbench.errors import ClusterError
from distbench.records.schema import Devices, Failure
from distbench.train.protocol import Job, Reply

KILLED = "the process was killed by SIGKILL"
ECHO = "UnavailableError: Connection reset by peer"


class Answering:
    name = "there"

    def __init__(self, reply):
        self.reply = reply

    def ask(self, message):
        future = Future()
        future.set_result({Open: "node:1", Run: self.reply}.get(type(message)))
        return future


def crash(worker, phase, reason):
    return Reply(failure=Failure("crashed", phase, None, reason, worker=worker))


def on(kind):
    return Reply(devices=Devices(kind, (f"{kind}:0",)))


def combined(folder, task, *replies):
    session = SpreadSession(list(map(Answering, replies)), [Path("a.py")], "stack", len(replies))
    return session.run(Job(task, Path("a.py"), "A", "multiworker-2", folder))


@pytest.mark.parametrize(
    ("replies", "worker"),
    [
        ([crash(0, "fit", ECHO), crash(1, "fit", KILLED)], 1),
        ([crash(0, "fit", ECHO), crash(1, "fit", "ValueError")], 1),
        ([crash(0, "data()", "ValueError"), crash(1, "data()", "ValueError")], 0),
    ],
)
def test_the_cause_is_the_worker_that_the_others_lost(tmp_path, replies, worker):
    assert combined(tmp_path, "train", *replies).failure.worker == worker


@pytest.mark.parametrize(
    ("task", "replies", "message"),
    [
        ("train", [on("CPU"), crash(1, "data()", "FileNotFoundError")], "not on the chief"),
        ("train", [crash(0, "start-up", ECHO), crash(1, "start-up", ECHO)], "cannot reach the other workers"),
        ("block", [crash(0, "timing", ECHO), crash(1, "timing", ECHO)], "cannot reach the other workers"),
        ("train", [on("CPU"), on("GPU")], "both CPU and GPU"),
    ],
)
def test_a_clusters_set_up_is_no_verdict(tmp_path, task, replies, message):
    with pytest.raises(ClusterError, match=message):
        combined(tmp_path, task, *replies)
