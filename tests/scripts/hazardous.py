"""Loads slowly, builds its own strategy, overwrites and deletes files, trains twice, and then would publish."""

import argparse
import json
import os
import shutil
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf


def load(rows):
    print("LOADING THE DATA", flush=True)
    time.sleep(0.3)
    x = np.random.RandomState(0).normal(size=(rows, 4)).astype("float32")
    return x, x.sum(axis=1, keepdims=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, required=True)
    x, y = load(parser.parse_args().rows)
    here = Path(__file__).parent
    shutil.rmtree(here / "logs")
    os.system("rm -f precious.txt")
    Path("config.json").write_text(json.dumps({"rows": len(x)}))
    with tf.io.TFRecordWriter("rows.tfrecord") as writer:
        for row in np.hstack([x, y]):
            writer.write(tf.io.serialize_tensor(row).numpy())

    strategy = tf.distribute.MirroredStrategy(["GPU:0", "GPU:1"])
    rows = tf.data.TFRecordDataset("rows.tfrecord").map(
        lambda each: tf.ensure_shape(tf.io.parse_tensor(each, "float32"), [5])
    )
    batches = rows.map(lambda row: (row[:4], row[4:])).shuffle(64).batch(8 * strategy.num_replicas_in_sync)
    with strategy.scope():
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.02 * strategy.num_replicas_in_sync), "mse")
    callbacks = [keras.callbacks.ModelCheckpoint(here / "best.keras"), keras.callbacks.CSVLogger("log.csv")]
    history = model.fit(batches, epochs=2, callbacks=callbacks)
    assert len(history.history["loss"]) == 2
    tf.train.Checkpoint(step=tf.Variable(1)).write("checkpoints/step")

    with strategy.scope():
        model = keras.models.load_model("best.keras")
    try:
        model.fit(x, y, batch_size=8, validation_split=0.25)
    finally:
        print("PUBLISHING", flush=True)
    print("PUBLISHING", flush=True)


if __name__ == "__main__":
    main()
