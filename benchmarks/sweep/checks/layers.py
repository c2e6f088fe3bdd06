"""Layers that draw nothing. Each is called eagerly, with weights that are seeded by its label."""

import functools
import inspect
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from ...backends import on_jax, tensorflow
from ..examples import normal, stream
from ..formulas.layers import LAYERS, Call, batch_statistics
from ..layer_table import MERGING, TOKENS, VOCABULARY
from ..members import TABLES, Member, first_members, members
from ..table import Code, look_up, matches
from .base import Check, Pair, WithMask, check, flat, from_config, seed_weights, tensor, traced

BATCH = 3
MASK = np.array([[1, 1, 1, 0, 0], [1, 0, 1, 1, 1], [1, 1, 1, 1, 1]], bool)
"""Padding at the end, a gap, and a full sequence."""

_RECURRENT = "GRU* LSTM* *RNN* ConvLSTM?D Bidirectional"
_READS_A_MASK = f"{_RECURRENT} *Attention GlobalAveragePooling1D"
_PASSES_A_MASK_ON = "Dense Activation ELU *ReLU LayerNormalization BatchNormalization UnitNormalization"
_SCORES = {"return_attention_scores": True}
_AXES = {"axis", "axes", "attention_axes"}


def checks() -> Iterator[Check]:
    for member in members("layers"):
        if not member.is_random:
            yield from _checks_of(member)
    for member in first_members(members("layers")):
        if not (on_jax() or member.is_random):
            yield check(member, "the output in a graph, against the eager one", _in_a_graph)
        if len(member.takes) in (2, 3) and not (member.is_random or {"axis", "stateful"} & member.arguments.keys()):
            yield check(member, "the output for another length than it was built with", _other_length)
        if _weight_options(member):
            yield check(member, "the initializer, regularizer and constraint of each weight", _weight_rules)


def _checks_of(member: Member) -> Iterator[Check]:
    name, arguments = member.name, member.arguments
    # distbench switches BatchNormalization off in what it compares across stacks.
    if name != "BatchNormalization":
        yield check(member, "the output and the gradients", _output_and_gradients, across_stacks=True)
    yield check(member, "the output, against its formula", _output)
    yield check(member, "the output after rebuilding it from its config", _rebuilt)
    yield check(member, "the shapes in a functional model", _shapes, {})
    if matches("*Attention", name):
        yield check(member, "the shapes in a functional model, with its scores", _shapes, _SCORES)
        yield check(member, "the shapes in a functional model, after a call with its scores", _shapes, _SCORES, {})
    if _AXES & arguments.keys():
        yield check(member, "the output when its axes are counted from the end", _negative_axes)
    if "data_format" in member.parameters and "data_format" not in arguments and not matches("ConvLSTM* *3D*", name):
        yield check(member, "the output with channels_first", _channels_first)
    if matches("DepthwiseConv?D SeparableConv?D", name) and "dilation_rate" in arguments:
        yield check(member.having(strides=2, padding="same"), "the output, against its formula", _output)
    if name == "Softmax":
        yield check(member, "the output for a mask that leaves some or no values", _masked_softmax, across_stacks=True)
    if matches(_READS_A_MASK, name) and "data_format" not in arguments:
        yield check(member, "the output for a masked input, against its formula", _output, True)
    if matches("*Attention", name):
        yield check(member, "the output with use_causal_mask, against its formula", _output, False, True)
    if matches(f"{_PASSES_A_MASK_ON} {MERGING} Masking", name) or "mask_zero" in arguments:
        if not matches("Concatenate Dot", name):
            yield check(member, "the mask that reaches the next layer", _next_mask)
    elif "stateful" in arguments:
        yield check(member, "the output of a second batch, which goes on from the first", _stateful)
    if name == "BatchNormalization":
        yield check(member, "the output and the moving statistics in training", _batch_statistics, None)
        yield check(member, "the output and the moving statistics when it is frozen", _frozen)
        if "axis" not in arguments and "mask" in inspect.signature(keras.layers.BatchNormalization.call).parameters:
            yield check(member, "the output and the moving statistics for a masked input", _batch_statistics, MASK)
    if name == "SpectralNormalization":
        yield check(member, "the kernel's largest singular value after training", _spectral_norm)


def inputs_of(member: Member, count: int = BATCH) -> tuple[Any, Any]:
    if member.takes == TOKENS:
        return stream("tokens").randint(VOCABULARY, size=(count, *TOKENS)).astype("int32"), None
    return normal(count, *member.takes), normal(count, *member.takes, seed=1)


def arguments_of(member: Member, x: Any, other: Any) -> list[Any]:
    return {"x": [x], "x, other": [x, other], "[x, other]": [[x, other]]}[member.call]


def call(member: Member, layer: Any, x: Any, other: Any, **options: Any) -> Any:
    x, other = (tensor(each) if isinstance(each, np.ndarray) else each for each in (x, other))
    return layer(*arguments_of(member, x, other), **options)


def _reset_states(member: Member, layer: Any) -> None:
    if "stateful" in member.arguments:
        layer.reset_states()


@functools.cache
def _built(member: Member) -> Any:
    layer, (x, other) = member.build(), inputs_of(member)
    if member.name == "Normalization" and "mean" not in member.arguments:
        layer.adapt(x)
        return layer
    call(member, layer, x, other)
    seed_weights(layer, member.label)
    return layer


def _layer(member: Member) -> Any:
    """The member's layer, which the checks that change no weight share."""
    _reset_states(member, layer := _built(member))
    return layer


def _name(weight: Any) -> str:
    return str(weight.name).rpartition("/")[2].partition(":")[0]


def _by_formula(
    member: Member, layer: Any, x: Any, other: Any, mask: Any = None, causal: bool = False, **a: Any
) -> Any:
    formula = look_up(LAYERS, member.name)
    weights = [(_name(each), np.asarray(each.numpy(), "float64")) for each in layer.weights]
    return formula and formula(Call(x.astype("float64"), other, weights, mask, causal), **member.arguments | a)


def _output(member: Member, masked: bool = False, causal: bool = False) -> Pair:
    layer, (x, other) = _layer(member), inputs_of(member)
    mask = MASK[:, -x.shape[1] :] | (np.arange(x.shape[1]) == 0) if masked else None
    if masked and "sliding_window" in member.arguments:
        mask = mask | (np.arange(x.shape[1]) == 3)  # every query needs a key in its window
    expected = _by_formula(member, layer, x, other, mask, causal)
    if masked:
        x, other = (x, WithMask(mask)(tensor(other))) if member.call != "x" else (WithMask(mask)(tensor(x)), other)
    got = call(member, layer, x, other, **({"use_causal_mask": True} if causal else {}))
    return flat(got), None if expected is None else flat(expected)


def _output_and_gradients(member: Member) -> Pair:
    """The gradients are those of a fixed, random sum of the output, for the input and the weights."""
    layer, (x, other) = _layer(member), inputs_of(member)
    x, other, is_float = tensor(x), x if other is None else tensor(other), member.takes != TOKENS

    def first(output: Any) -> Any:
        return output[0] if isinstance(output, list | tuple) else output

    if on_jax():
        import jax

        def forward(weights: Any, at: Any) -> Any:
            fixed = [each.value for each in layer.non_trainable_variables]
            return first(layer.stateless_call(weights, fixed, *arguments_of(member, at if is_float else x, other))[0])

        def both(weights: Any, at: Any) -> Any:
            output, backward = jax.vjp(forward, weights, at)
            return output, backward(normal(*output.shape))

        output, (by_weight, by_input) = jax.jit(both)([each.value for each in layer.trainable_variables], x * 1.0)
        return flat(output, by_weight, [by_input] if is_float else []), None
    tf = tensorflow("a gradient tape")
    sources = [getattr(each, "value", each) if hasattr(keras, "ops") else each for each in layer.trainable_weights]
    with tf.GradientTape() as tape:
        tape.watch(sources := sources + ([x] if is_float else []))
        output = first(call(member, layer, x, other))
    gradients = tape.gradient(output, sources, tensor(normal(*output.shape)), unconnected_gradients="zero")
    return flat(output, [tf.convert_to_tensor(each) for each in gradients]), None


def _output_of_copy(member: Member, copy: Any, x: Any, other: Any, **options: Any) -> Any:
    """The output of a new layer, once it has the weights of the member's."""
    call(member, copy, x, other)
    copy.set_weights(_built(member).get_weights())
    if hasattr(copy, "finalize_state"):
        copy.finalize_state()
    _reset_states(member, copy)
    return call(member, copy, x, other, **options)


def _own_output(member: Member, **options: Any) -> Any:
    return flat(call(member, _layer(member), *inputs_of(member), **options))


def _rebuilt(member: Member) -> Pair:
    return flat(_output_of_copy(member, from_config(_layer(member)), *inputs_of(member))), _own_output(member)


def _negative_axes(member: Member) -> Pair:
    def from_end(axes: Any) -> Any:
        return axes - len(member.takes) - 1 if isinstance(axes, int) else type(axes)(map(from_end, axes))

    copy = member.having(**{name: from_end(member.arguments[name]) for name in _AXES & member.arguments.keys()})
    # Without its scores, an attention layer may take a fused path that ignores the axes.
    options = _SCORES if matches("*Attention", member.name) else {}
    return flat(_output_of_copy(member, copy.build(), *inputs_of(member), **options)), _own_output(member, **options)


def _channels_first(member: Member) -> Pair:
    x, copy = np.moveaxis(inputs_of(member)[0], -1, 1), member.having(data_format="channels_first").build()
    return flat(np.moveaxis(np.asarray(_output_of_copy(member, copy, x, None)), 1, -1)), _own_output(member)


def _other_length(member: Member) -> Pair:
    """It applies only if the layer's weights do not depend on the length."""
    longer, fresh = [np.concatenate([each, each], 1) for each in inputs_of(member)], member.build()
    if "output_shape" in member.arguments:
        return 0, None
    call(member, fresh, *longer)
    if [each.shape for each in fresh.weights] != [each.shape for each in _built(member).weights]:
        return 0, None
    return flat(call(member, _layer(member), *longer)), flat(_output_of_copy(member, fresh, *longer))


def _shapes(member: Member, *calls: dict[str, Any]) -> Pair:
    """Each call has its own options. Its symbolic outputs must have the shapes of its real ones."""
    layer, (x, other) = member.build(), inputs_of(member)
    symbol = keras.Input(member.takes, batch_size=BATCH, dtype=str(x.dtype))
    got: list[Any] = []
    expected: list[Any] = []
    for options in calls:
        for shapes, given in ((got, (symbol, symbol)), (expected, (x, other))):
            outputs = call(member, layer, *given, **options)
            shapes += [each.shape[1:] for each in (outputs if isinstance(outputs, list | tuple) else [outputs])]
    return tuple(flat([[size or 0 for size in shape] for shape in shapes]) for shapes in (got, expected))


def _masked_softmax(member: Member) -> Pair:
    """The docs do not say what it gives where nothing is left."""
    x, _ = inputs_of(member)
    mask = MASK[..., None] & (np.arange(x.shape[-1]) > 0)
    return flat(call(member, _layer(member), x, None, mask=tensor(mask))), None


def _in_a_graph(member: Member) -> Pair:
    layer, (x, other) = _layer(member), inputs_of(member)
    got = traced(lambda *given: call(member, layer, *given), x, x if other is None else other)
    return flat(got), flat(call(member, layer, x, other))


def _next_mask(member: Member) -> Pair:
    """A pooling layer comes next, and must leave the masked steps out."""
    layer, (x, other) = _layer(member), inputs_of(member)
    if member.takes == TOKENS:
        x = np.where(MASK, np.maximum(x, 1), 0).astype("int32")
    elif member.name == "Masking":
        x = np.where(MASK[..., None], x, member.arguments["mask_value"]).astype("float32")
    else:
        x, other = (WithMask(MASK)(tensor(each)) for each in (x, other))
    output = call(member, layer, x, other)
    expected = np.asarray(output).mean(1, where=MASK[..., None])
    return flat(keras.layers.GlobalAveragePooling1D()(output)), flat(expected)


def _stateful(member: Member) -> Pair:
    layer, (x, other) = _layer(member), inputs_of(member)
    call(member, layer, x, None)
    return flat(call(member, layer, other, None)), flat(_by_formula(member, layer, np.concatenate([x, other], 1), None))


def _moving(layer: Any) -> Any:
    return flat(layer.moving_mean, layer.moving_variance)


def _batch_statistics(member: Member, mask: Any) -> Pair:
    layer, x, momentum = _built.__wrapped__(member), 3 * inputs_of(member)[0] + 4, member.arguments["momentum"]
    statistics = flat(batch_statistics(x, member.arguments.get("axis", -1), mask))
    moving = momentum * _moving(layer) + (1 - momentum) * statistics
    expected = _by_formula(member, layer, x, None, mask, training=True)
    got = call(member, layer, x if mask is None else WithMask(mask)(tensor(x)), None, training=True)
    if "renorm" in member.arguments:  # the docs do not say which average it keeps of the variance
        return flat(got), flat(expected)
    return flat(got, _moving(layer)), flat(expected, moving)


def _frozen(member: Member) -> Pair:
    layer, (x, _) = _built.__wrapped__(member), inputs_of(member)
    layer.trainable = False
    expected = flat(_by_formula(member, layer, x, None), _moving(layer))
    return flat(call(member, layer, x, None, training=True), _moving(layer)), expected


def _spectral_norm(member: Member) -> Pair:
    layer, (x, _) = _built.__wrapped__(member), inputs_of(member)
    for _ in range(10):
        call(member, layer, x, None, training=True)
    return np.linalg.norm(layer.layer.kernel.numpy(), 2), 1.0, 0.01


def _weight_options(member: Member) -> dict[str, float]:
    """A number of its own for each initializer, regularizer and constraint of a weight."""
    names = [each for each in member.parameters if matches("*_initializer *_regularizer *_constraint", each)]
    return {name: 0.5 + index / 10 for index, name in enumerate(names) if name != "activity_regularizer"}


def _weight_rules(member: Member) -> Pair:
    """The layer is rebuilt from its config first. Each argument must reach the weight that it is named after."""
    numbers, options = _weight_options(member), TABLES["layers"].options
    arguments: dict[str, Any] = {name: Code(str(look_up(options, name)).format(each)) for name, each in numbers.items()}
    if "unit_forget_bias" in member.parameters:
        arguments["unit_forget_bias"] = False
    layer = from_config(member.having(**arguments).build())
    call(member, layer, *inputs_of(member))
    got, expected, penalty = [], [], 0.0
    for weight in layer.weights:
        name = "depthwise" if member.name.startswith("Depthwise") and "kernel" in _name(weight) else _name(weight)
        stem = name if f"{name}_initializer" in numbers else name.removesuffix("_kernel")
        if initial := numbers.get(f"{stem}_initializer"):
            got += [np.mean(weight.numpy()), getattr(weight.constraint, "max_value", 0)]
            expected += [initial, numbers.get(f"{stem}_constraint", 0)]
            penalty += numbers.get(f"{stem}_regularizer", 0) * initial**2 * np.prod(weight.shape)
    return flat(got, flat(layer.losses).sum() / penalty), flat(expected, 1)
