"""Workloads for the JAX backend, written as a user would write them."""

import keras
import numpy as np

from distbench import Workload

layers = keras.layers


def blobs(count):
    random = np.random.RandomState(0)
    centres, labels = random.normal(size=(4, 8)), random.randint(4, size=count)
    return (centres[labels] + random.normal(size=(count, 8))).astype("float32"), labels.astype("int32")


class _Plain(Workload):
    batch_size = 16
    examples = 96
    compile_options = {}

    def hidden(self):
        return [layers.Dense(16, activation="tanh")]

    def model(self):
        head = layers.Dense(4, activation="softmax", dtype="float32", name="out")
        model = keras.Sequential([keras.Input((8,)), *self.hidden(), head])
        model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", **self.compile_options)
        return model

    def data(self):
        return blobs(self.examples)


class Healthy(_Plain):
    strategies = ["mirrored-2", "mirrored-4", "sharded-2x2", "sharded-1x2", "multiworker-2"]
    strategies += ["mirrored-2+bf16", "sharded-2x2+bf16", "mirrored-2+fp16"]
    compile_options = {"metrics": ["accuracy"]}
    epochs = 2

    def hidden(self):
        return [*super().hidden(), layers.BatchNormalization(), layers.Dropout(0.3)]

    def validation_data(self):
        return blobs(32)


class OnlyOnTensorFlow(_Plain):
    strategies = ["central-storage-2", "parameter-server-2", "mirrored-2+loop", "mirrored-2+hierarchical"]
    strategies += ["mirrored-2+nccl", "sharded-2x2+gpu", "tpu"]


class Text(_Plain):
    def data(self):
        x, y = blobs(self.examples)
        return x.astype(str), y


class AlwaysDropping(layers.Dropout):
    def call(self, inputs):
        return super().call(inputs, training=True)


class MonteCarloDropout(_Plain):
    """It draws in evaluation too, which the reference does once more than a strategy."""

    def hidden(self):
        return [*super().hidden(), AlwaysDropping(0.3)]


class LastBatchOfSix(_Plain):
    strategies = ["mirrored-4"]
    examples = 102


class OddLastBatch(_Plain):
    strategies = ["multiworker-2"]
    examples = 97


class OutKernel(_Plain):
    strategies = ["sharded-2x2"]
    layout = {"out.*kernel": (None, "model")}


class MisspeltKey(OutKernel):
    layout = {".*out/kernel": (None, "model"), ".*dence/kernel": (None, "model")}


class TooManyAxes(OutKernel):
    layout = {".*out/bias": (None, "model")}


class Indivisible(_Plain):
    strategies = ["sharded-1x3"]


class Unseeded(_Plain):
    strategies = ["multiworker-2"]


class Seeded(Unseeded):
    def model(self):
        keras.utils.set_random_seed(1)
        return super().model()


class Batched(keras.utils.PyDataset):
    def __init__(self, count):
        super().__init__()
        self.x, self.y = blobs(16 * count)

    def __len__(self):
        return len(self.x) // 16

    def __getitem__(self, index):
        return self.x[16 * index : 16 * index + 16], self.y[16 * index : 16 * index + 16]


class ThreeBatches(Unseeded):
    stall_timeout = 5

    def batches(self):
        return Batched(3)


class AnyShape(keras.Model):
    def __init__(self):
        super().__init__()
        self.head = layers.Dense(1)

    def call(self, x):
        return self.head(keras.ops.reshape(x, (-1, 8)))[:, 0]


class EightRows(_Plain):
    """With sample weights, train_on_batch() does not fail, but takes a step for each row."""

    strategies = []

    def model(self):
        model = AnyShape()
        model.compile("sgd", lambda y, predicted: (predicted - y) ** 2, steps_per_execution=2)
        return model

    def after_fit(self, model):
        before = int(model.optimizer.iterations)
        model.train_on_batch(*blobs(8), sample_weight=np.ones(8, "float32"))
        return {"steps": int(model.optimizer.iterations) - before}


class OwnDistribution(_Plain):
    def model(self):
        keras.distribution.set_distribution(keras.distribution.DataParallel())
        return super().model()


# The workarounds for the faults of Keras 3.16.0 on JAX.


class WholeBatches(LastBatchOfSix):
    def data(self):
        x, y = blobs(self.examples)
        whole = len(x) - len(x) % self.batch_size
        return x[:whole], y[:whole]


class WholePathKey(OutKernel):
    layout = {".*out.*kernel": (None, "model")}


class FourBatches(Unseeded):
    def batches(self):
        return Batched(4)


class CallOnWorkers(Unseeded):
    def after_fit(self, model):
        return {"predictions": model(blobs(32)[0], training=False)}


class OneStepPerExecution(_Plain):
    strategies = []
    compile_options = {"steps_per_execution": 2}

    def after_fit(self, model):
        model.steps_per_execution = 1
        model.make_train_function(force=True)
        before = int(model.optimizer.iterations)
        model.train_on_batch(*blobs(8))
        assert int(model.optimizer.iterations) == before + 1
        return {"weights": model.get_weights()[0]}
