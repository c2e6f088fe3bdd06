"""A healthy training script whose input is shuffled, augmented or read in parallel, as its arguments choose."""

import argparse
import os
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

parser = argparse.ArgumentParser()
parser.add_argument("input", choices=["arrays", "augmented", "records", "workers", "generator"])
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

random = np.random.RandomState(options.seed)
labels = random.randint(4, size=400 + 24 * options.seed)
images = (random.rand(4, 8, 8, 1)[labels] + 0.3 * random.randn(len(labels), 8, 8, 1)).astype("float32")
BATCH_SIZE = 32


class NoisyBatches(keras.utils.PyDataset):
    def __init__(self) -> None:
        super().__init__(workers=3)
        self.order = np.random.permutation(len(labels))

    def __len__(self) -> int:
        return len(labels) // BATCH_SIZE

    def __getitem__(self, index: int) -> Any:
        rows = self.order[index * BATCH_SIZE : (index + 1) * BATCH_SIZE]
        return images[rows] + np.random.normal(0, 0.05, images[rows].shape).astype("float32"), labels[rows]

    def on_epoch_end(self) -> None:
        np.random.shuffle(self.order)


def sampled() -> Iterator[Any]:
    while True:
        rows = np.random.randint(len(labels), size=BATCH_SIZE)
        yield images[rows], labels[rows]


def augmented() -> Any:
    flip = keras.layers.RandomFlip("horizontal")
    batches = tf.data.Dataset.from_tensor_slices((images, labels)).shuffle(256).batch(BATCH_SIZE)
    noisy = batches.map(lambda x, y: (tf.image.random_brightness(flip(x), 0.1), y), tf.data.AUTOTUNE, False)
    return noisy.prefetch(tf.data.AUTOTUNE)


def from_records() -> Any:
    def parse(record: Any) -> Any:
        row = tf.ensure_shape(tf.io.parse_tensor(record, "float32"), [65])
        return tf.reshape(row[1:], (8, 8, 1)), tf.cast(row[0], "int32")

    os.makedirs("records", exist_ok=True)  # noqa: PTH103
    for shard in range(4):
        with tf.io.TFRecordWriter(f"records/{shard}.tfrecord") as writer:
            for image, label in zip(images[shard::4], labels[shard::4], strict=True):
                writer.write(tf.io.serialize_tensor(np.append(label, image).astype("float32")).numpy())
    files = tf.data.Dataset.list_files("records/*.tfrecord")
    records = files.interleave(tf.data.TFRecordDataset, 4, num_parallel_calls=4, deterministic=False)
    return records.map(parse, 2, deterministic=False).shuffle(100).batch(BATCH_SIZE).prefetch(2)


inputs: dict[str, Any] = {
    "arrays": lambda: {"x": images, "y": labels, "batch_size": BATCH_SIZE, "validation_split": 0.2},
    "augmented": lambda: {"x": augmented()},
    "records": lambda: {"x": from_records()},
    "workers": lambda: {"x": NoisyBatches()},
    "generator": lambda: {"x": sampled(), "steps_per_epoch": 12},
}
layers = keras.layers
body = [
    layers.Flatten(),
    layers.Dense(16, "relu"),
    layers.Dropout(0.1 * (options.seed % 2)),
    layers.Dense(4, "softmax"),
]
model = keras.Sequential([keras.Input((8, 8, 1)), *body])
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(**inputs[options.input](), epochs=2)
