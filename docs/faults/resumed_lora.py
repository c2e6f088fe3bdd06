"""A LoRA layer is loaded with both of its factors at zero, so that neither ever gets a gradient again."""

import sys
import tempfile

import keras
import numpy as np

WORKAROUND = "--workaround" in sys.argv

model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4, use_bias=False, lora_rank=2)])
model.compile("sgd", "mse")
with tempfile.TemporaryDirectory() as folder:
    model.save(f"{folder}/model.keras")
    model = keras.models.load_model(f"{folder}/model.keras")
if WORKAROUND:
    factor = model.layers[0].lora_kernel_a
    factor.assign(keras.initializers.HeUniform()(factor.shape))
x, y = np.eye(4), np.ones((4, 4))
losses = model.fit(x, y, epochs=3, shuffle=False, verbose=0).history["loss"]

assert losses[-1] < losses[0], f"the loss stays at {losses[0]}"
