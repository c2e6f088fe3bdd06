"""Writes a combination of features as a workload file in plain Keras."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from distbench.core.strategies import SINGLE
from distbench.diagnose.explore import options as o
from distbench.diagnose.explore.calls import keywords, with_arguments
from distbench.diagnose.explore.drawing import strategy_name
from distbench.diagnose.explore.features import (
    OUTPUTS,
    SEQUENCE,
    VOCABULARY,
    Combination,
    Slot,
    Targets,
    in_slot,
    of_workload,
    targets_of,
    words_of,
)

# Four batches leave a short last group under the law `grouped`. Two replicas can share the partial batch equally.
_BATCH_SIZE, _EXAMPLES, _PARTIAL_BATCH, _HELD_OUT = 8, 32, 6, 16

# For each form of targets: the last layer's activation, and the targets as a function of `scores`.
_TARGETS = {
    Targets.REAL: (None, "scores"),
    Targets.ONE_HOT: ("softmax", f'np.eye({OUTPUTS}, dtype="float32")[scores.argmax(-1)]'),
    Targets.BINARY: ("sigmoid", '(scores > 0).astype("float32")'),
    Targets.POSITIVE: ("softplus", "1 + np.abs(scores)"),
    Targets.LABELS: ("softmax", 'scores.argmax(-1).astype("int32")'),
}

_ANY_LENGTH = ("SimpleRNN", "GRU", "LSTM", "Bidirectional", "MultiHeadAttention", "Dense", "TimeDistributed", "Add")

_PY_DATASET = f"""\
class Batched(keras.utils.Sequence):
    def __init__(self, arrays):
        super().__init__()
        self.arrays = arrays

    def __len__(self):
        return -(-len(keras.tree.flatten(self.arrays)[0]) // {_BATCH_SIZE})

    def __getitem__(self, index):
        return keras.tree.map_structure(lambda each: each[{_BATCH_SIZE} * index :][:{_BATCH_SIZE}], self.arrays)"""


def class_name(features: Combination) -> str:
    """A name such as `EmbeddingAdam`, from the first few of the workload's features."""
    named = of_workload(features)[:3]
    words = (word for each in named for word in re.findall(r"[A-Za-z0-9]+", each.name))
    return "".join(word[0].upper() + word[1:] for word in words) or "Plain"


def workload_text(features: Combination, name: str, title: str = "", scratch: Path | None = None) -> str:
    """The file's text. A callback's files go into `scratch`, or else into the system's temporary folder."""
    text = _Writer(features, scratch)
    blocks = [
        "\n".join([*([f'"""{title}"""', ""] if title else []), *text.imports()]),
        _function("examples(count, seed)", text.examples()),
        *([_PY_DATASET] if o.PY_DATASET in features else []),
        "\n\n".join([f"class {name}(Workload):\n{_indented(text.settings())}", *map(_indented_text, text.methods())]),
    ]
    return "\n\n\n".join(blocks) + "\n"


def _indented_text(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())


def _indented(lines: Iterator[str] | list[str]) -> str:
    return _indented_text("\n".join(lines))


def _function(signature: str, body: Iterator[str] | list[str]) -> str:
    return f"def {signature}:\n{_indented(body)}"


class _Writer:
    """Each public method yields the lines of one part of the file."""

    def __init__(self, features: Combination, scratch: Path | None) -> None:
        self._parent = f"dir={str(scratch)!r}" if scratch else ""
        self._features, self._words = features, words_of(features)
        self._targets = targets_of(features) or Targets.REAL
        self._has_tokens = o.EMBEDDING.name in self._words
        self._has_mask = bool({o.MASK, o.MASK_ZERO.name} & self._words)
        self._needs_folder = any("folder" in each for each in self._sources(Slot.CALLBACK))

    def _sources(self, *slots: Slot) -> list[str]:
        return [each.source for each in in_slot(self._features, *slots) if each.source]

    def _for_each_output(self, main: str, extra: str) -> str:
        if o.DICT_OUTPUTS in self._features:
            return f'{{"main": {main}, "extra": {extra}}}'
        return f"({main}, {extra})" if o.TWO_OUTPUTS in self._features else main

    def imports(self) -> Iterator[str]:
        yield from ["import tempfile", ""] if self._needs_folder else []
        yield from ["import keras", "import numpy as np"]
        yield from ["import tensorflow as tf"] if o.DATASET.name in self._words else []
        yield from ["", "from distbench import Workload"]

    def settings(self) -> Iterator[str]:
        names = [each.name for each in of_workload(self._features)]
        strategy = strategy_name(self._features)
        yield f"features = {names!r}"
        yield f"strategies = {[] if strategy == SINGLE else [strategy]!r}"
        yield f"batch_size = {_BATCH_SIZE}"
        yield f"epochs = {3 if {Slot.CALLBACK.any, 'initial_epoch', 'validation_freq'} & self._words else 2}"
        if arguments := self._sources(Slot.FIT_OPTION, Slot.WEIGHTS, Slot.SOURCE):
            yield f"fit_options = dict({', '.join(arguments)})"

    def examples(self) -> Iterator[str]:
        steps, width = SEQUENCE
        yield "random = np.random.RandomState(seed)"
        if self._has_tokens:
            yield f'x = random.randint(1, {VOCABULARY}, size=(count, {steps})).astype("int32")'
            yield f'scores = np.sin(x[..., None] * np.arange(1, {OUTPUTS + 1})).astype("float32")'
        else:
            yield f'x = random.normal(size=(count, {steps}, {width})).astype("float32")'
            yield "scores = x[..., ::-1].copy()"
        if o.STEP_TARGETS not in self._features:
            yield "scores = scores[:, :2].mean(1)"
        if self._has_mask:
            yield f"x[np.arange({steps}) >= random.randint(2, {steps + 1}, size=(count, 1))] = 0  # padding"
        yield f"y = {_TARGETS[self._targets][1]}"
        x = '{"left": x[..., :2], "right": x[..., 2:]}' if o.DICT_INPUTS in self._features else "x"
        parts = [x, self._for_each_output("y", "scores[:, :1]")]
        if o.SAMPLE_WEIGHT.name in self._words:
            yield 'weights = random.choice([0, 0.5, 1, 3], size=scores.shape[:-1]).astype("float32")'
            parts.append(self._for_each_output("weights", "weights"))
        yield f"return {', '.join(parts)}"

    def methods(self) -> Iterator[str]:
        yield _function("model(self)", [*self._inputs(), *self._hidden_layers(), *self._outputs(), *self._compile()])
        count = _EXAMPLES + (_PARTIAL_BATCH if o.PARTIAL_BATCH in self._features else 0)
        yield self._input_method("", f"examples({count}, seed=0)")
        if o.VALIDATION.name in self._words:
            yield self._input_method("validation_", f"examples({_HELD_OUT}, seed=1)")
        if callbacks := self._sources(Slot.CALLBACK):
            folder = [f"folder = tempfile.mkdtemp({self._parent})"] if self._needs_folder else []
            yield _function("callbacks(self)", [*folder, f"return [{', '.join(callbacks)}]"])

    def _input_method(self, prefix: str, arrays: str) -> str:
        if o.PY_DATASET in self._features:
            return _function(f"{prefix}batches(self)", [f"return Batched({arrays})"])
        data = f"tf.data.Dataset.from_tensor_slices({arrays})" if o.DATASET.name in self._words else arrays
        if o.ENDLESS in self._features and not prefix:
            data += ".repeat()"
        return _function(f"{prefix}data(self)", [f"return {data}"])

    def _penalties(self, weight: str) -> list[str]:
        """The arguments that put the regularizer and the constraint on a weight."""
        return [
            f"{weight}_{slot}={each}" for slot in (Slot.REGULARIZER, Slot.CONSTRAINT) for each in self._sources(slot)
        ]

    def _inputs(self) -> Iterator[str]:
        if o.DICT_INPUTS in self._features:
            yield f'inputs = {{name: keras.Input(({SEQUENCE[0]}, 2), name=name) for name in ("left", "right")}}'
            yield 'x = keras.layers.Concatenate()([inputs["left"], inputs["right"]])'
        elif self._has_tokens:
            yield f'inputs = keras.Input(({None if self._takes_any_length() else SEQUENCE[0]},), dtype="int32")'
            yield f"x = {with_arguments(self._sources(Slot.INPUT)[0], *self._penalties('embeddings'))}(inputs)"
        else:
            yield f"x = inputs = keras.Input({SEQUENCE})"
            yield from (f"x = {each}(x)" for each in self._sources(Slot.INPUT))

    def _takes_any_length(self) -> bool:
        """Whether the model needs no fixed number of time steps, so that the law `padded` can apply."""
        layers = in_slot(self._features, Slot.LAYER)
        are_flexible = all(each.name in _ANY_LENGTH and "unroll" not in each.source for each in layers)
        return self._has_mask and are_flexible and all(len(each.gives) == len(SEQUENCE) for each in layers[:-1])

    def _first_dense(self) -> Iterator[str]:
        """A layer before those that are drawn, so that their gradients with respect to their inputs count too."""
        arguments = [f'{SEQUENCE[1]}, activation="tanh"', *self._sources(Slot.STRUCTURE)]
        arguments += [] if self._has_tokens else self._penalties("kernel")
        dense = f"keras.layers.Dense({', '.join(arguments)})"
        if o.SHARED in self._features:
            yield f"shared = {dense}"
            yield f"x = shared(keras.layers.Dense({SEQUENCE[1]})(shared(keras.layers.Dense({SEQUENCE[1]})(x))))"
        else:
            yield f"x = keras.Sequential([{dense}])(x)" if o.NESTED in self._features else f"x = {dense}(x)"

    def _hidden_layers(self) -> Iterator[str]:
        yield from self._first_dense()
        shape: tuple[int, ...] = SEQUENCE
        # Those that take a sequence come first, so that the mask reaches them.
        for layer in sorted(in_slot(self._features, Slot.LAYER), key=lambda each: each.takes != SEQUENCE):
            if shape[:-1] != layer.takes[:-1]:
                yield f"x = keras.layers.Dense({math.prod(layer.takes)})(keras.layers.Flatten()(x))"
                yield f"x = keras.layers.Reshape({layer.takes})(x)"
            elif shape != layer.takes:
                yield f"x = keras.layers.Dense({layer.takes[-1]})(x)"
            if "other" in layer.call:
                yield f'other = keras.layers.Dense({layer.takes[-1]}, activation="tanh")(x)'
            yield f"x = {layer.source}{layer.call}"
            shape = layer.gives
        if o.STEP_TARGETS not in self._features and len(shape) > 1:
            pools = self._has_mask and len(shape) == len(SEQUENCE)
            yield f"x = keras.layers.{'GlobalAveragePooling1D' if pools else 'Flatten'}()(x)"

    def _outputs(self) -> Iterator[str]:
        takes_logits = any("from_logits" in keywords(each) for each in self._sources(Slot.LOSS))
        activation = None if takes_logits else _TARGETS[self._targets][0]
        arguments = [str(OUTPUTS), *([f'activation="{activation}"'] if activation else []), 'name="main"']
        arguments += ['dtype="float32"'] if Slot.PRECISION.any in self._words else []
        yield f"main = keras.layers.Dense({', '.join(arguments)})(x)"
        if (outputs := self._for_each_output("main", "extra")) != "main":
            yield 'extra = keras.layers.Dense(1, name="extra")(x)'
        yield f"model = keras.Model(inputs, {outputs})"

    def _compile(self) -> Iterator[str]:
        [optimizer] = self._sources(Slot.OPTIMIZER) or ["keras.optimizers.SGD(learning_rate=0.05)"]
        rate = [f"learning_rate={each}" for each in self._sources(Slot.SCHEDULE)]
        yield f"optimizer = {with_arguments(optimizer, *rate, *self._sources(Slot.OPTIMIZER_OPTION))}"
        if o.LOSS_SCALING in self._features:
            yield "optimizer = keras.optimizers.LossScaleOptimizer(optimizer, 8.0, dynamic_growth_steps=4)"
        usual = "SparseCategoricalCrossentropy" if self._targets is Targets.LABELS else "MeanSquaredError"
        [loss] = self._sources(Slot.LOSS) or [f"keras.losses.{usual}()"]
        yield f"loss = {with_arguments(loss, *self._sources(Slot.LOSS_OPTION))}"
        arguments = ["optimizer", self._for_each_output("loss", '"mse"'), *self._sources(Slot.COMPILE_OPTION)]
        if o.TWO_OUTPUTS in self._features:
            arguments.append("loss_weights=[1.0, 0.3]")
        is_weighted = o.WEIGHTED_METRICS in self._features
        if metrics := self._sources(Slot.METRIC) or ([f"keras.metrics.{usual}()"] if is_weighted else []):
            yield f"metrics = [{', '.join(metrics)}]"
            arguments.append(f"{'weighted_' if is_weighted else ''}metrics={self._for_each_output('metrics', '[]')}")
        yield f"model.compile({', '.join(arguments)})"
        yield "return model"
