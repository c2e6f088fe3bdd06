"""Random layers as written: their stated rate and scale, and draws that are independent."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from distbench import Skip

from ..examples import stream
from ..layer_table import AUGMENTATION, NOISE, PICTURE
from ..members import Member, members
from ..table import matches
from .base import Check, Pair, Scope, check, flat, from_config, seed_weights, tensor
from .layers import call, inputs_of

STANDARD_ERRORS = 6
"""A sound layer is further off than this in about two of a billion runs."""
STEPS, BATCH, PICTURES = 8, 128, 1024

# The value at which SELU saturates, from Klambauer et al., 2017.
_SATURATION = -1.7580993408473766


def checks(chosen: Any = None) -> Iterator[Check]:
    """The layers of the `chosen` parts share one compiled model."""
    traced = tuple(each for each in _in_training_steps() if chosen is None or each.name in chosen)
    for member in members("layers"):
        if not member.is_random:
            continue
        yield check(member, "the output at inference, against the output with nothing drawn", _off_at_inference)
        if member.name != "RandomPosterization":  # despite its name, it is documented to draw nothing
            yield check(member, "two calls in training differ", _calls_differ)
        if "seed" in member.parameters and hasattr(keras, "ops"):  # Keras 2 keeps no state for a seed
            yield check(member, "the draws for a seed after rebuilding it from its config", _rebuilt)
        if matches("RandomBrightness RandomFlip RandomGrayscale RandomInvert", member.name):
            yield check(member, "the mean effect on a picture, against the stated one", _effect_on_pictures)
    for member in traced:
        yield from _checks_in_steps(member, traced, contextlib.nullcontext)


def checks_on_replicas(scope: Scope) -> Iterator[Check]:
    traced = tuple(each for each in _in_training_steps() if matches(f"{NOISE} SimpleRNN", each.name))
    for member in traced:
        yield from _checks_in_steps(member, traced, scope)
        yield check(member, "the correlation of the replicas' draws", _correlation, traced, scope, BATCH // 2)


def _checks_in_steps(member: Member, traced: tuple[Member, ...], scope: Scope) -> Iterator[Check]:
    yield check(member, "the correlation of the draws of two steps", _correlation, traced, scope, BATCH)
    if matches(NOISE, member.name):
        yield check(member, "the rate and the scale in training steps", _rate_and_scale, traced, scope)


def _in_training_steps() -> tuple[Member, ...]:
    """Convolutional LSTMs and most augmentation cost too much to trace. Cells draw as their layers do."""
    wanted = f"{NOISE} GRU LSTM SimpleRNN *Attention RandomBrightness RandomFlip"
    return tuple(each for each in members("layers") if each.is_random and matches(wanted, each.name))


def _inputs(member: Member, count: int) -> tuple[Any, Any]:
    if matches(AUGMENTATION, member.name):
        return stream("pictures").uniform(0.05, 0.95, (count, *PICTURE)).astype("float32"), None
    return inputs_of(member, count)


@functools.cache
def _layer(member: Member) -> Any:
    return _seeded(member, member.build())


def _seeded(member: Member, layer: Any) -> Any:
    if "dropout" in member.arguments:
        call(member, layer, *_inputs(member, 4), training=False)
        seed_weights(layer, member.name)
    return layer


def _off_at_inference(member: Member) -> Pair:
    """RandomCrop must change the size at inference too, so it only has to do the same twice."""
    layer, (x, other) = _layer(member), _inputs(member, 4)
    expected = x
    if "dropout" in member.arguments:
        without = member.having(**{name: 0.0 for name in member.arguments if "dropout" in name})
        expected = call(member, _seeded(member, without.build()), x, other)
    elif member.name == "RandomCrop":
        expected = call(member, layer, x, other, training=False)
    return flat(call(member, layer, x, other, training=False)), flat(expected)


def _calls_differ(member: Member) -> Pair:
    """A layer may choose once for a whole batch, and among few choices, so it gets many calls."""
    outputs = (flat(call(member, _layer(member), *_inputs(member, 4), training=True)) for _ in range(60))
    first = next(outputs)
    return np.isfinite(first).all() and any(not np.array_equal(first, each) for each in outputs), True


def _rebuilt(member: Member) -> Pair:
    layer = member.having(seed=7).build()
    both = [_seeded(member, each) for each in (from_config(layer), layer)]
    return tuple(flat(call(member, each, *_inputs(member, 4), training=True)) for each in both)


def _effect_on_pictures(member: Member) -> Pair:
    """The share of pictures that change, or the size of the change in brightness. Either lies between 0 and 1."""
    x = 0.45 + _inputs(member, PICTURES)[0] / 10
    change = np.abs(np.asarray(_layer(member)(tensor(x), training=True)) - x).mean((1, 2, 3))
    factor = member.arguments.get("factor", 0.5)
    tolerance = STANDARD_ERRORS * 0.5 / np.sqrt(PICTURES)
    if member.name == "RandomBrightness":
        return change.mean() / factor, 0.5, tolerance
    # RandomInvert draws each picture's chance from between 0 and the factor.
    return (change > 1e-4).mean(), factor / 2 if member.name == "RandomInvert" else factor, tolerance


@functools.cache
def _drawn(traced: tuple[Member, ...], scope: Scope) -> dict[Member, Any]:
    """What each layer gave for each example during fit(), although all examples are the same.

    Each example has a row of its own in a table, which is multiplied by the layers' outputs. The loss is linear, so a
    row's update is proportional to those outputs. A column for the constant 1 gives the factor.
    """
    count, layers = STEPS * BATCH, keras.layers
    with scope():
        row, one = keras.Input((count,)), keras.Input((1,))
        inputs, feeds, outputs = [row, one], [np.eye(count, dtype="float32"), np.ones((count, 1), "float32")], [one]
        for member in traced:
            examples = [each.repeat(count, 0) for each in _inputs(member, 1)[: 1 if member.call == "x" else 2]]
            given, layer = [keras.Input(member.takes) for _ in examples], member.build()
            outputs.append(layers.Flatten()(call(member, layer, given[0], given[-1])))
            seed_weights(layer, member.name)
            layer.trainable = not layer.weights
            inputs, feeds = inputs + given, feeds + examples
        joined = layers.Concatenate()(outputs)
        table = layers.Dense(joined.shape[-1], use_bias=False, kernel_initializer="zeros")
        model = keras.Model(inputs, layers.Multiply()([joined, table(row)]))
        model.compile(keras.optimizers.SGD(1.0), "mae")
    model.fit(feeds, np.ones((count, 1), "float32"), batch_size=BATCH, shuffle=False, verbose=0)
    updates = table.get_weights()[0].astype("float64")
    if not updates[:, 0].all():
        raise Skip("fit() loses some replicas' updates, and the draws are read from the updates")
    columns = np.split(updates / updates[:, :1], np.cumsum([each.shape[-1] for each in outputs])[:-1], axis=1)
    return dict(zip(traced, columns[1:], strict=True))


@functools.cache
def _train_together(traced: tuple[Member, ...], scope: Scope) -> bool:
    try:
        _drawn(traced, scope)
    except Exception:  # each is then trained alone, so that only the one at fault raises
        return False
    return True


def _drawn_by(member: Member, traced: tuple[Member, ...], scope: Scope) -> Any:
    return _drawn(traced if _train_together(traced, scope) else (member,), scope)[member]


def _correlation(member: Member, traced: tuple[Member, ...], scope: Scope, distance: int) -> Pair:
    """Between the examples that lie `distance` apart. It is 1 if nothing varies, since the draws are then the same."""
    drawn = _drawn_by(member, traced, scope)
    centred = drawn - drawn.mean(0)
    earlier, later = np.moveaxis(centred.reshape(-1, 2, distance, drawn.shape[1]), 1, 0)
    variance = np.mean(centred**2)
    correlation = np.mean(earlier * later) / variance if variance > 1e-10 else 1.0
    return correlation, 0.0, STANDARD_ERRORS / np.sqrt(len(drawn) / 2)


def _rate_and_scale(member: Member, traced: tuple[Member, ...], scope: Scope) -> Pair:
    """It counts only the first half of each batch, since replicas may draw the same.

    A share's standard error is at most 0.5 over the root of the number of examples.
    """
    x = _inputs(member, 1)[0]
    drawn = (
        _drawn_by(member, traced, scope)
        .reshape(STEPS, BATCH, *member.takes)[:, : BATCH // 2]
        .reshape(-1, *member.takes)
    )
    tolerance, rate = STANDARD_ERRORS * 0.5 / np.sqrt(len(drawn)), member.arguments.get("rate", 0)
    if member.name.startswith("Gaussian"):
        noise = (drawn / x - 1) / np.sqrt(rate / (1 - rate)) if rate else (drawn - x) / member.arguments["stddev"]
        return flat(noise.mean(), noise.std()), flat(0, 1), STANDARD_ERRORS / np.sqrt(noise.size)
    kept, dropped = x / (1 - rate), 0.0
    if member.name == "AlphaDropout":
        scale = ((1 - rate) * (1 + rate * _SATURATION**2)) ** -0.5
        kept, dropped = scale * (x - rate * _SATURATION), scale * (1 - rate) * _SATURATION
    is_dropped = np.isclose(drawn, dropped, atol=1e-4)
    is_stated = is_dropped | np.isclose(drawn, kept, atol=1e-4)
    shared = _shared_axes(member)
    is_shared = is_dropped.all(shared) == is_dropped.any(shared)
    return flat(is_dropped.mean(), is_stated.mean(), is_shared.mean()), flat(rate, 1, 1), tolerance


def _shared_axes(member: Member) -> tuple[int, ...]:
    """The axes along which all values are dropped together."""
    if member.name.startswith("Spatial"):
        first = 2 if "data_format" in member.arguments else 1
        return tuple(range(first, first + len(member.takes) - 1))
    return tuple(axis for axis, size in enumerate(member.arguments.get("noise_shape", ())) if size == 1)
