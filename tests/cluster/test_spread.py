"""What the chief makes of its nodes' replies: which failure is the cause, and which is no verdict at all."""

from concurrent.futures import Future
from pathlib import Path

import pytest

from distbench.cluster.messages import Open, Run
from distbench.cluster.session import MultiNodeSession
from distbench.core.errors import ClusterError
from distbench.core.failures import Failure, FailureKind, OutsideCause, Signal
from distbench.core.schema import Devices
from distbench.runtime.protocol import Job, Reply
from distbench.runtime.tasks import TimeSteps, Train

KILLED = {"signal": Signal.KILL}
ECHO = {"error_type": "UnavailableError", "outside_causes": (OutsideCause.NETWORK,)}
OWN_ERROR = {"error_type": "ValueError"}


class Answering:
    name = "there"

    def __init__(self, reply):
        self.reply = reply

    def ask(self, message):
        future = Future()
        future.set_result({Open: "node:1", Run: self.reply}.get(type(message)))
        return future


def crash(worker, phase, fields):
    return Reply(failure=Failure(FailureKind.CRASHED, phase, None, "a reason", worker=worker, **fields))


def on(kind):
    return Reply(devices=Devices(kind, (f"{kind}:0",)))


def combined(folder, task, *replies):
    session = MultiNodeSession(list(map(Answering, replies)), [Path("a.py")], "stack", len(replies))
    return session.run(Job(task, Path("a.py"), "A", "multiworker-2", folder))


@pytest.mark.parametrize(
    ("replies", "worker"),
    [
        ([crash(0, "fit", ECHO), crash(1, "fit", KILLED)], 1),
        ([crash(0, "fit", ECHO), crash(1, "fit", OWN_ERROR)], 1),
        ([crash(0, "data()", OWN_ERROR), crash(1, "data()", OWN_ERROR)], 0),
    ],
)
def test_the_cause_is_the_worker_that_the_others_lost(tmp_path, replies, worker):
    assert combined(tmp_path, Train(), *replies).failure.worker == worker


@pytest.mark.parametrize(
    ("task", "replies", "message"),
    [
        (Train(), [on("CPU"), crash(1, "data()", OWN_ERROR)], "not on the chief"),
        (Train(), [crash(0, "start-up", ECHO), crash(1, "start-up", ECHO)], "cannot reach the other workers"),
        (TimeSteps(1), [crash(0, "timing", ECHO), crash(1, "timing", ECHO)], "cannot reach the other workers"),
        (Train(), [on("CPU"), on("GPU")], "both CPU and GPU"),
    ],
)
def test_a_clusters_set_up_is_no_verdict(tmp_path, task, replies, message):
    with pytest.raises(ClusterError, match=message):
        combined(tmp_path, task, *replies)
