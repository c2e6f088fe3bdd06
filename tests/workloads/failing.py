"""Cases that do not finish. Most fail at their fourth step, and only when there is more than one replica."""

import os
import signal
import subprocess
from pathlib import Path

import keras
import tensorflow as tf
from small import Small, replicas


def start_daemon():
    Path("child.pid").write_text(str(subprocess.Popen(["sleep", "600"], start_new_session=True).pid))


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


class _Segfault(Failing):
    crashing_tries = ()

    def fail(self):
        with Path(f"{type(self).__name__}.tries").open("a") as tries:
            tries.write(".")
            if tries.tell() not in self.crashing_tries:
                return
        os.kill(os.getpid(), signal.SIGSEGV)


class SegfaultNowAndThen(_Segfault):
    crashing_tries = (1, 4)


class SegfaultOnce(_Segfault):
    """Once in training, and once in timing."""

    crashing_tries = (1, 5)


class Stuck(Failing):
    """Its step blocks inside TensorFlow, where Python's signal handlers cannot run."""

    stall_timeout = 5

    def fail(self):
        start_daemon()
        tf.queue.FIFOQueue(1, ["int32"]).dequeue()


class FailingOnOneDevice(Failing):
    def callbacks(self):
        if replicas() == 1:
            self.fail()


class FailingAfterFit(Small):
    epochs = 1

    def after_fit(self, model):
        raise ValueError("it fails with any number of replicas")


class OnlyAStep(keras.Model):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def train_step(self, batch):
        with tf.GradientTape() as tape:
            loss = tf.nn.compute_average_loss(self.inner(batch[0])[:, 0])
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


class WithoutCall(Small):
    """Keras trains such a model on one device, and cannot build it under a strategy."""

    def model(self):
        model = OnlyAStep(keras.Sequential([keras.Input((8,)), keras.layers.Dense(1, activation="sigmoid")]))
        model.compile("sgd")
        return model


class WithoutData(Small):
    def data(self):
        x, y = super().data()
        return x, y[:-1]
