"""R2Score with `num_regressors` crashes fit()."""

import sys

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv
EXAMPLES, REGRESSORS = 8, 2

model = keras.Sequential([keras.Input((REGRESSORS,)), keras.layers.Dense(1)])
model.compile("sgd", "mse", metrics=[keras.metrics.R2Score(num_regressors=0 if WORKAROUND else REGRESSORS)])
[score] = model.fit(np.eye(EXAMPLES, REGRESSORS), np.eye(EXAMPLES, 1), verbose=0).history["r2_score"]
if WORKAROUND:
    score = 1 - (1 - score) * (EXAMPLES - 1) / (EXAMPLES - REGRESSORS - 1)
print(score)
