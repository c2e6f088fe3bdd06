"""The laws that give Keras the same examples in another form."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np

from distbench.backends import active_framework, keras_compat
from distbench.backends.arrays import is_text, leaves
from distbench.core.errors import Skip
from distbench.runtime.laws import conditions
from distbench.runtime.laws.plain import PlainRun
from distbench.runtime.training.data import Input, as_batches
from distbench.runtime.training.examples import Examples, with_tuples
from distbench.runtime.training.observing import is_own

# Beyond either limit, one batch of all the test data could exhaust the memory.
_MOST_BATCHES_IN_ONE = 64
_MOST_BYTES_IN_ONE = 4 * 2**20

_PADDING = 3
# The layers that Keras's docs say skip masked steps, or that treat each step by itself.
_RESPECTING_MASKS = (
    *("InputLayer", "Embedding", "SimpleRNN", "GRU", "LSTM", "RNN", "Bidirectional", "MultiHeadAttention"),
    *("GlobalAveragePooling1D", "Dense", "TimeDistributed", "Activation", "ReLU", "LeakyReLU", "LayerNormalization"),
    *("Dropout", "SpatialDropout1D", "Add"),
)


class AsDataset(PlainRun):
    def require(self, model: Any) -> None:
        train = self.trainer.unshuffled_data.train
        if not active_framework().inputs.has_tf_data:
            raise Skip("this stack has no tf.data")
        if train.endless or (train.from_dataset if isinstance(train, Examples) else not train.from_py_dataset):
            raise Skip("the input is a dataset already")
        self.require_whole_epochs()

    def change_input(self, source: Input, batch_size: int, *, training: bool) -> tuple[Input, int]:
        if isinstance(source, Examples):
            return replace(source.map(with_tuples), from_dataset=True), batch_size
        return replace(source.map(with_tuples), from_py_dataset=False), batch_size


class AsPyDataset(PlainRun):
    def require(self, model: Any) -> None:
        data = self.trainer.unshuffled_data
        if not isinstance(data.train, Examples) and data.train.from_py_dataset:
            raise Skip("the input is a PyDataset already")
        if any(each.endless for each in data.inputs):
            raise Skip("the input is endless, which a PyDataset cannot be in every release")
        if any(map(is_text, leaves(data.train.chunks[0]))):
            raise Skip("a PyDataset holds NumPy arrays, in which Keras takes no strings")
        self.require_whole_epochs()

    def change_input(self, source: Input, batch_size: int, *, training: bool) -> tuple[Input, int]:
        return replace(as_batches(source, batch_size), from_py_dataset=True), batch_size


class Weighted(PlainRun):
    """Keras's docs say that `class_weight` weights each training example by its class, and 1 where none is given."""

    def require(self, model: Any) -> None:
        if not self.trainer.workload.fit_options.get("class_weight"):
            raise Skip("the workload has no `class_weight`")
        _, labels, *sample_weights = self.trainer.unshuffled_data.train.chunks[0]
        if not isinstance(labels, np.ndarray) or labels.ndim > 2 or leaves(sample_weights):
            raise Skip("an example has several labels, or a sample weight of its own")

    def change_input(self, source: Input, batch_size: int, *, training: bool) -> tuple[Input, int]:
        return source.map(self._with_sample_weights) if training else source, batch_size

    def _with_sample_weights(self, batch: Any) -> Any:
        x, labels = batch[:2]
        is_one_hot = labels.ndim == 2 and labels.shape[1] > 1
        classes = labels.argmax(axis=1) if is_one_hot else np.rint(labels.reshape(-1))
        weights = self.trainer.workload.fit_options["class_weight"]
        return x, labels, np.array([weights.get(int(each), 1.0) for each in classes], "float32")

    def fit(self, model: Any, options: dict[str, Any], callbacks: list[Any]) -> None:
        super().fit(model, options | {"class_weight": None}, callbacks)


class Padded(PlainRun):
    """Each sequence of tokens gets further zeros at its end, which its Embedding masks."""

    def require(self, model: Any) -> None:
        embeddings = [each for each in keras_compat.layers(model) if isinstance(each, keras.layers.Embedding)]
        if not embeddings or not all(each.mask_zero for each in embeddings):
            raise Skip("the model does not mask its input with `Embedding(mask_zero=True)`")
        if is_own(type(model)) or not all(map(keras_compat.computes_mask, keras_compat.bare_operations(model))):
            raise Skip("the model's own code need not respect the mask")
        if [tuple(each.shape) for each in model.inputs] != [(None, None)]:
            raise Skip("the model does not take one sequence of any length")
        if any(map(_has_steps, model.outputs)):
            raise Skip("the model has an output for each step, so its targets would need padding too")
        for layer in (each for each in model.layers if any(map(_has_steps, leaves(each.input)))):
            reverses = getattr(layer, "go_backwards", False) and layer.return_sequences
            if type(layer).__name__ not in _RESPECTING_MASKS or reverses or layer.activity_regularizer:
                raise Skip(f"`{type(layer).__name__}` is not documented to ignore masked steps as it is used here")

    def change_input(self, source: Input, batch_size: int, *, training: bool) -> tuple[Input, int]:
        def padded(batch: Any) -> Any:
            x = active_framework().inputs.map_structure(
                lambda tokens: np.pad(tokens, [(0, 0), (0, _PADDING)]), batch[0]
            )
            return (x, *batch[1:])

        return source.map(padded), batch_size


def _has_steps(tensor: Any) -> bool:
    return None in tuple(tensor.shape)[1:]


class OneBatch(PlainRun):
    """A loss or a metric over batches must equal the same over all examples at once."""

    def require(self, model: Any) -> None:
        test, batch_size = self.trainer.unshuffled_data.test, self.trainer.workload.batch_size
        if not isinstance(test, Examples):
            raise Skip("the workload batches its input itself")
        if self.trainer.workload.fit_options.get("validation_steps") or len(test) <= batch_size:
            raise Skip("the test data is one batch already, or `validation_steps` counts its batches")
        size = sum(each.nbytes for each in leaves(test.arrays))
        if len(test) > _MOST_BATCHES_IN_ONE * batch_size or size > _MOST_BYTES_IN_ONE:
            raise Skip(f"{len(test):,} test examples are too many for one batch")
        if any(getattr(each, "stateful", False) for each in keras_compat.layers(model)) or _has_fixed_batch(model):
            raise Skip("the model needs batches of one size")
        conditions.require_mean_over_examples(self.trainer, model)

    def change_input(self, source: Input, batch_size: int, *, training: bool) -> tuple[Input, int]:
        return source, batch_size if training else len(source)


def _has_fixed_batch(model: Any) -> bool:
    return any(each.shape[0] is not None for each in getattr(model, "inputs", None) or ())
