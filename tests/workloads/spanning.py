"""Two workers, right and wrong. Each notes where it ran, and waits in mid-training while a file tells it to."""

import json
import os
import time
from pathlib import Path

import keras
import small


def note_place():
    worker = json.loads(os.environ.get("TF_CONFIG", "{}")).get("task", {}).get("index")
    place = {"keras": keras.__version__, "worker": worker, "pid": os.getpid()}
    place |= {"node": os.environ.get("SLURMD_NODENAME"), "job": os.environ.get("SLURM_JOB_ID")}
    with Path("places").open("a") as file:
        file.write(json.dumps(place) + "\n")
    if worker == 1 and Path("hold").exists():
        Path("held.tmp").write_text(json.dumps(place))
        Path("held.tmp").rename("held")
        while Path("hold").exists():
            time.sleep(0.1)


class Spanning(small.Small):
    strategies = ["mirrored-2", "multiworker-2", "multiworker-2+loop"]
    epochs = 1

    def model(self):
        note_place()
        return super().model()


class Clipped(Spanning):
    """Keras clips each replica's gradients before it adds them."""

    strategies = ["multiworker-2+loop"]

    def optimizer(self):
        return keras.optimizers.SGD(1.0, global_clipnorm=0.01)
