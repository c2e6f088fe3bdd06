"""A workaround for each fault that Keras 3.16.0 has under a strategy, written as a user would apply it."""

import keras
import numpy as np
import tensorflow as tf
from small import Small, blobs, replicas


class _Short(Small):
    epochs = 1

    def hidden(self):
        return [keras.layers.Dense(16, activation="tanh")]


class _OwnModel(_Short):
    """Trains the same layers in the subclass of keras.Model that `model_class` names."""

    compile_options = {}

    def model(self):
        inputs = keras.Input((8,))
        layers = keras.Sequential([*self.hidden(), keras.layers.Dense(3, activation="softmax")])
        model = self.model_class(inputs, layers(inputs))
        model.compile(self.optimizer(), "sparse_categorical_crossentropy", metrics=["accuracy"], **self.compile_options)
        return model


class _Loop(_Short):
    def loop_step(self, model, batch):
        x, y = batch
        with tf.GradientTape() as tape:
            losses = keras.losses.sparse_categorical_crossentropy(y, model(x, training=True))
            loss = tf.nn.compute_average_loss(losses, global_batch_size=self.batch_size)
        model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return {"loss": loss}


class LoopOnWorkers(_Loop):
    strategies = ["multiworker-2"]


class LoopWithParameterServer(_Loop):
    strategies = ["parameter-server-2"]


class LoopWithCentralStorage(_Loop):
    """The loop adds up the replicas' losses itself, so no Keras metric is involved."""

    strategies = ["central-storage-2"]


class DropRemainder(_Short):
    def batches(self):
        return tf.data.Dataset.from_tensor_slices(blobs(257)).batch(self.batch_size, drop_remainder=True)


class EqualShares(DropRemainder):
    strategies = ["mirrored-3"]
    batch_size = 18


class AveragesFirst:
    """Gives every replica the mean gradient before the optimizer looks at it. The later sum is then unchanged."""

    def apply(self, grads, trainable_variables=None):
        grads = tf.distribute.get_replica_context().all_reduce("MEAN", list(grads))
        return super().apply(grads, trainable_variables)


class AveragingSGD(AveragesFirst, keras.optimizers.SGD):
    pass


class AveragingLossScaleOptimizer(AveragesFirst, keras.optimizers.LossScaleOptimizer):
    pass


class _AverageThenClip(_Short):
    """Each replica clips an equal share of the whole gradient, so it needs that share of the limit."""

    def optimizer(self):
        return AveragingSGD(1.0, **{self.option: 0.01 / replicas()})


class AverageThenGlobalClipNorm(_AverageThenClip):
    option = "global_clipnorm"


class AverageThenClipNorm(_AverageThenClip):
    option = "clipnorm"


class AverageThenClipValue(_AverageThenClip):
    option = "clipvalue"


class AverageThenCheckOverflow(_Short):
    """One example overflows float16's gradients on the last replica, and Keras asks only the first."""

    fit_options = {"shuffle": False}

    def hidden(self):
        return [keras.layers.Dense(16, dtype="mixed_float16")]

    def optimizer(self):
        return AveragingLossScaleOptimizer(keras.optimizers.SGD(0.05), initial_scale=128.0)

    def data(self):
        x, y = blobs()
        weights = np.ones(len(x), "float32")
        weights[3 * self.batch_size - 1] = 1e7
        return x, y, weights


class PerExampleLoss(_Short):
    def model(self):
        def own_loss(labels, scores):
            return keras.losses.sparse_categorical_crossentropy(labels, scores)

        model = super().model()
        model.compile(self.optimizer(), own_loss)
        return model


class UnrollingModel(keras.Model):
    """Runs its steps one after another in one graph, without the conditional that Keras puts around each."""

    def unrolled(self, step):
        strategy = self.distribute_strategy

        @tf.function
        def steps(iterator):
            for _ in range(self.steps_per_execution):
                logs = strategy.run(step, args=(next(iterator),))
            return {name: strategy.reduce("MEAN", value, axis=None) for name, value in logs.items()}

        return steps

    def make_train_function(self, force=False):
        if self.train_function is None or force:
            self.train_function = self.unrolled(self.train_step)

    def make_test_function(self, force=False):
        if self.test_function is None or force:
            self.test_function = self.unrolled(self.test_step)


class UnrolledSteps(_OwnModel):
    """The number of batches must be a multiple of steps_per_execution."""

    model_class = UnrollingModel
    compile_options = {"steps_per_execution": 4}
    epochs = 2


class AccumulatingModel(keras.Model):
    """Takes its batch in parts, one after another, and applies their mean gradient once."""

    parts = 2

    def train_step(self, data):
        total = [tf.zeros_like(weight) for weight in self.trainable_weights]
        for x, y in zip(*(tf.split(each, self.parts) for each in data), strict=True):
            with tf.control_dependencies(total), tf.GradientTape() as tape:
                scores = self(x, training=True)
                loss = self.compute_loss(x, y, scores)
            gradients = tape.gradient(loss, self.trainable_weights)
            total = [before + gradient / self.parts for before, gradient in zip(total, gradients, strict=True)]
            self.metrics[0].update_state(loss * replicas())
            logs = self.compute_metrics(x, y, scores)
        self.optimizer.apply(total, self.trainable_weights)
        return logs


class AccumulateInTrainStep(_OwnModel):
    model_class = AccumulatingModel
    batch_size = 32


class SynchronizeBatchNorm(_Short):
    def hidden(self):
        return [keras.layers.BatchNormalization(momentum=0.9, synchronized=True), *super().hidden()]


class LookUpInPipeline(_Short):
    def model(self):
        layers = [keras.layers.Embedding(3, 4), keras.layers.Flatten(), keras.layers.Dense(3, activation="softmax")]
        model = keras.Sequential([keras.Input((8,), dtype="int64"), *layers])
        model.compile(self.optimizer(), "sparse_categorical_crossentropy")
        return model

    def data(self):
        x, y = blobs()
        look_up = keras.layers.StringLookup(vocabulary=["below", "above"])
        dataset = tf.data.Dataset.from_tensor_slices((tf.where(x < 0, "below", "above"), y))
        return dataset.map(lambda words, label: (look_up(words), label))


class PredictOneBatch(_Short):
    def after_fit(self, model):
        x, _ = blobs(16, seed=2)
        return {"predict()": model.predict(x, batch_size=len(x), verbose=0), "a call": model(x, training=False)}


class DatasetFromGenerator(_Short):
    """The dataset starts a new generator whenever Keras starts to read."""

    def after_fit(self, model):
        def generate():
            for seed in range(2, 10):
                yield blobs(self.batch_size, seed)

        signature = tf.TensorSpec((None, 8), "float32"), tf.TensorSpec((None,), "int64")
        dataset = tf.data.Dataset.from_generator(generate, output_signature=signature)
        losses = []
        note = keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: losses.append(logs["loss"]))
        model.fit(dataset, shuffle=False, callbacks=[note], verbose=0)
        assert len(losses) == 8
        return {"the loss at each step": losses}
