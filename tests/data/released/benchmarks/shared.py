from pathlib import Path

import numpy as np

CENTRES = np.loadtxt(Path(__file__).with_name("centres.txt"))


def blobs(count):
    random = np.random.RandomState(0)
    labels = random.randint(len(CENTRES), size=count)
    return (CENTRES[labels] + random.normal(size=(count, 4))).astype("float32"), labels
