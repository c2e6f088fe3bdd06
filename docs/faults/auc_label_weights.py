"""A model whose AUC has `label_weights` cannot be loaded again."""

import sys
import tempfile

import keras

WORKAROUND = "--workaround" in sys.argv

model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, activation="sigmoid")])
model.compile("sgd", "binary_crossentropy", metrics=[keras.metrics.AUC(label_weights=[1.0, 2.0])])
with tempfile.TemporaryDirectory() as folder:
    model.save(f"{folder}/model.keras")
    keras.models.load_model(f"{folder}/model.keras", compile=not WORKAROUND)
