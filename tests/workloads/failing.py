"""Cases that do not finish. Most fail at their fourth step, and only when there is more than one replica."""

import os
import signal
import subprocess
import time
from pathlib import Path

import keras
from small import Small, replicas


class Failing(Small):
    epochs = 1

    def fail(self):
        raise ValueError(f"cannot open {Path(__file__).with_name('secret.bin')} <b>@someone</b>")

    def callbacks(self):
        workload = self

        class Fail(keras.callbacks.Callback):
            def on_train_batch_end(self, batch, logs=None):
                if batch == 3:
                    workload.fail()

        return [Fail()] if replicas() > 1 else []


class Killed(Failing):
    def fail(self):
        os.kill(os.getpid(), signal.SIGKILL)


class Stuck(Failing):
    stall_timeout = 5

    def fail(self):
        Path("child.pid").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
        time.sleep(600)


class FailingOnOneDevice(Failing):
    def callbacks(self):
        if replicas() == 1:
            self.fail()


class WithoutData(Small):
    def data(self):
        x, y = super().data()
        return x, y[:-1]
