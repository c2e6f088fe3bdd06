"""Each layer's output, given its inputs, its weights and perhaps a mask over the steps of a sequence.

A formula returns None for arguments that the docs describe too loosely.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .losses import sigmoid, softmax, unit

ACTIVATIONS: dict[str | None, Callable[[Any], Any]] = {
    None: lambda x: x,
    "sigmoid": sigmoid,
    "softsign": lambda x: x / (1 + np.abs(x)),
    "tanh": np.tanh,
}


@dataclass
class Call:
    x: Any
    other: Any
    """The second input of a layer that takes two. An attention layer's mask belongs to it."""
    weights: list[tuple[str, Any]]
    mask: Any = None
    causal: bool = False

    def take(self, name: str, default: Any = None) -> Any:
        """Removes and returns the first weight whose name ends like this."""
        index = next((index for index, (each, _) in enumerate(self.weights) if each.endswith(name)), None)
        return default if index is None else self.weights.pop(index)[1]

    def adapted(self, name: str, arguments: dict[str, Any]) -> Any:
        """A matrix, with the low-rank change of LoRA (Hu et al., 2021) if it has one."""
        matrix, rank = self.take(name), arguments.get("lora_rank")
        return matrix + arguments.get("lora_alpha", rank) / rank * self.take("_a") @ self.take("_b") if rank else matrix

    def finish(self, values: Any, arguments: dict[str, Any]) -> Any:
        return ACTIVATIONS[arguments.get("activation")](values + self.take("bias", 0))


def windows(x: Any, size: int, strides: int = 1, padding: str = "valid", dilation_rate: int = 1, **a: Any) -> Any:
    """Stacks on a new first axis the input as each position of the kernel sees it. `fill` is the padding's value."""
    span, pads = (size - 1) * dilation_rate + 1, []
    for length in x.shape[1:-1]:
        total = max((-(-length // strides) - 1) * strides + span - length, 0)
        pads.append({"valid": (0, 0), "same": (total // 2, total - total // 2), "causal": (span - 1, 0)}[padding])
    x = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=a.get("fill", 0))
    starts = itertools.product(range(0, span, dilation_rate), repeat=x.ndim - 2)
    cuts = (
        [slice(at, at + n - span + 1, strides) for at, n in zip(each, x.shape[1:], strict=False)] for each in starts
    )
    return np.stack([x[:, *each] for each in cuts])


def convolve(x: Any, kernel: Any, groups: int = 1, **a: Any) -> Any:
    seen, taps = windows(x, len(kernel), **a), kernel.reshape(-1, *kernel.shape[-2:])
    pairs = zip(np.split(seen, groups, -1), np.split(taps, groups, -1), strict=True)
    return np.concatenate([np.einsum("k...i,kio->...o", *each) for each in pairs], -1)


def depthwise(x: Any, kernel: Any, **a: Any) -> Any:
    return convolve(x, kernel.reshape(*kernel.shape[:-2], 1, -1), groups=x.shape[-1], **a)


def transposed(c: Call, strides: int, padding: str = "valid", output_padding: int = 0, **a: Any) -> Any:
    """Each input adds a copy of the kernel to the output."""
    kernel, lengths = c.take("kernel"), c.x.shape[1:-1]
    full = np.zeros((len(c.x), *((n - 1) * strides + len(kernel) + output_padding for n in lengths), kernel.shape[-2]))
    for tap in np.ndindex(kernel.shape[:-2]):
        cut = (slice(at, at + (n - 1) * strides + 1, strides) for at, n in zip(tap, lengths, strict=True))
        full[:, *cut] += c.x @ kernel[tap].T
    start = (len(kernel) - strides) // 2
    return c.finish(full[:, *(slice(start, start + n * strides) for n in lengths)] if padding == "same" else full, a)


def ternary(c: Call, threshold: float | None = None, **a: Any) -> Any:
    """The docs give the scale only for the default threshold."""
    kernel = c.take("kernel")
    scale = np.abs(kernel).mean()
    return None if threshold else c.finish(scale * c.x @ (np.sign(kernel) * (np.abs(kernel) > scale / 2)), a)


def _along(x: Any, axes: Any, values: Any) -> Any:
    """Shapes the values so that they broadcast along these axes of x."""
    kept = np.atleast_1d(axes) % x.ndim
    return (
        np.reshape(values, [n if axis in kept else 1 for axis, n in enumerate(x.shape)]) if np.ndim(values) else values
    )


def _scaled(c: Call, x: Any, axes: Any) -> Any:
    return x * _along(x, axes, c.take("gamma", 1)) + _along(x, axes, c.take("beta", 0))


def _standardized(x: Any, over: Any, epsilon: float) -> Any:
    return (x - x.mean(over, keepdims=True)) / np.sqrt(x.var(over, keepdims=True) + epsilon)


def batch_statistics(x: Any, axis: int, mask: Any = None) -> tuple[Any, Any]:
    over = tuple(each for each in range(x.ndim) if each != axis % x.ndim)
    counted = True if mask is None else mask[..., None]
    return x.mean(over, where=counted), x.var(over, where=counted)


def batch_normalization(c: Call, epsilon: float, axis: int = -1, training: bool = False, **a: Any) -> Any:
    """With `renorm`, the batch must be so far from the moving statistics that the correction is at its bounds."""
    moving = c.take("moving_mean"), c.take("moving_variance")
    mean, variance = (_along(c.x, axis, each) for each in (batch_statistics(c.x, axis, c.mask) if training else moving))
    normalized = (c.x - mean) / np.sqrt(variance + epsilon)
    if training and a.get("renorm"):
        normalized = normalized * a["renorm_clipping"]["rmax"] + a["renorm_clipping"]["dmax"]
    return _scaled(c, normalized, axis)


def group_normalization(c: Call, groups: int, epsilon: float, axis: int = -1, **_: Any) -> Any:
    x = np.moveaxis(c.x, axis, 1)
    grouped = _standardized(x.reshape(len(x), x.shape[1] if groups == -1 else groups, -1), -1, epsilon)
    return _scaled(c, np.moveaxis(grouped.reshape(x.shape), 1, axis), axis)


def normalization(c: Call, axis: int = -1, mean: Any = None, variance: Any = None, invert: bool = False) -> Any:
    """Without a mean and a variance, it was adapted to its input."""
    moments = batch_statistics(c.x, axis) if mean is None else (mean, variance)
    mean, variance = (_along(c.x, axis, each) for each in moments)
    return c.x * np.sqrt(variance) + mean if invert else (c.x - mean) / np.sqrt(variance)


def _attend(c: Call, scores: Any, sliding_window: float = np.inf) -> Any:
    """Turns scores, whose last axes are the queries and the keys, into chances."""
    ahead = np.arange(scores.shape[-1]) - np.arange(scores.shape[-2])[:, None]
    allowed = (np.abs(ahead) < sliding_window) & ((ahead <= 0) | (not c.causal))
    if c.mask is not None:
        allowed = allowed & c.mask.reshape(len(scores), *[1] * (scores.ndim - 2), -1)
    return softmax(np.where(allowed, scores, -np.inf))


def attention(c: Call, score_mode: str = "dot", **_: Any) -> Any:
    scores = c.take("scale", 1) * c.x @ c.other.swapaxes(1, 2)
    return _attend(c, scores) @ c.other if score_mode == "dot" else None


def additive_attention(c: Call, **_: Any) -> Any:
    return _attend(c, (c.take("scale", 1) * np.tanh(c.x[:, :, None] + c.other[:, None])).sum(-1)) @ c.other


def multi_head_attention(c: Call, sliding_window: float = np.inf, use_gate: bool = False, **_: Any) -> Any:
    """Vaswani et al., 2017. With fewer heads for keys and values, neighbouring queries share one."""
    if use_gate:
        return None
    q, k, v = (np.einsum("btf,fhd->bthd", x, c.take("kernel")) + c.take("bias", 0) for x in (c.x, c.other, c.other))
    k, v = (each.repeat(q.shape[2] // each.shape[2], axis=2) for each in (k, v))
    chances = _attend(c, np.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(q.shape[-1]), sliding_window)
    return np.einsum("bhqk,bkhd,hdo->bqo", chances, v, c.take("kernel")) + c.take("bias", 0)


Cell = Callable[[Any, list[Any]], list[Any]]
"""Takes a step's input and the states, and returns the new states. The first of them is the output."""


def cell(kind: str, c: Call, activation: str = "tanh", recurrent_activation: str = "sigmoid", **a: Any) -> Cell:
    """The gates are in the order of Keras's kernels: i, f, c, o for an LSTM, and z, r, h for a GRU."""
    kernel, recurrent, bias = c.take("kernel"), c.take("kernel"), c.take("bias", 0)
    act, gate = ACTIVATIONS[activation], ACTIVATIONS[recurrent_activation]
    bias, later_bias = bias if np.ndim(bias) == 2 else (bias, 0)

    def step(x: Any, states: list[Any]) -> list[Any]:
        fed = (convolve(x, kernel, **a) if kind == "ConvLSTM" else x @ kernel) + bias
        h, memory = states or [np.zeros((*fed.shape[:-1], recurrent.shape[-2]))] * 2
        fed_back = (convolve(h, recurrent, padding="same") if kind == "ConvLSTM" else h @ recurrent) + later_bias
        if kind == "SimpleRNN":
            return [act(fed + fed_back), memory]
        if kind == "GRU":
            z, r, _ = np.split(gate(fed + fed_back), 3, -1)
            reset = np.tile(r, 3) * fed_back if a.get("reset_after", True) else (r * h) @ recurrent
            return [z * h + (1 - z) * act(np.split(fed + reset, 3, -1)[2]), memory]
        i, f, candidate, o = np.split(fed + fed_back, 4, -1)
        memory = gate(f) * memory + gate(i) * act(candidate)
        return [gate(o) * act(memory), memory]

    return step


def recurrent(kind: str, c: Call, go_backwards: bool = False, **a: Any) -> Any:
    """A masked step keeps the states, and repeats the output before it."""
    step, states, outputs = cell(kind, c, **a), [], []  # type: ignore[var-annotated]
    for time in range(c.x.shape[1])[:: -1 if go_backwards else 1]:
        new = step(c.x[:, time], states)
        counts = True if c.mask is None else _along(new[0], 0, c.mask[:, time])
        states = [np.where(counts, *pair) for pair in zip(new, states or [0, 0], strict=True)]
        outputs.append(states[0] * counts if a.get("zero_output_for_mask") else states[0])
    output = np.stack(outputs, 1) if a.get("return_sequences") else outputs[-1]
    return [output, *states[: 2 if "LSTM" in kind else 1]] if a.get("return_state") else output


def bidirectional(c: Call, merge_mode: str, **a: Any) -> Any:
    """The sweep multiplies two SimpleRNNs' sequences, or averages a GRU and an LSTM."""
    if "backward_layer" in a:
        return (recurrent("GRU", c) + recurrent("LSTM", c, go_backwards=True)) / 2
    run = functools.partial(recurrent, "SimpleRNN", c, return_sequences=True, zero_output_for_mask=True)
    return run() * run(go_backwards=True)[:, ::-1]


def stacked_cells(c: Call, **_: Any) -> Any:
    c.x = recurrent("SimpleRNN", c, return_sequences=True)
    return recurrent("GRU", c)


def global_average(c: Call, keepdims: bool = False, data_format: str = "channels_last") -> Any:
    counted = True if c.mask is None else c.mask[..., None]
    return c.x.mean(1 if data_format == "channels_last" else 2, keepdims=keepdims, where=counted)


def dense(c: Call, **a: Any) -> Any:
    return c.finish(c.x @ c.adapted("kernel", a), a)


def einsum_dense(c: Call, equation: str, **a: Any) -> Any:
    """The docs do not say how LoRA factors a kernel with more than two axes."""
    return None if "lora_rank" in a else c.finish(np.einsum(equation, c.x, c.take("kernel")), a)


def relu(c: Call, max_value: float = np.inf, negative_slope: float = 0, threshold: float = 0) -> Any:
    return np.where(c.x >= threshold, np.minimum(c.x, max_value), negative_slope * (c.x - threshold))


# The keys are patterns, as in the tables of arguments.
LAYERS: dict[str, Callable[..., Any]] = {
    "Dense SpectralNormalization TimeDistributed": dense,
    "EinsumDense": einsum_dense,
    "TernaryDense": ternary,
    "*Embedding": lambda c, **a: c.adapted("embeddings", a)[c.x.astype(int)],
    "Conv?D": lambda c, **a: c.finish(convolve(c.x, c.take("kernel"), **a), a),
    "Conv?DTranspose": transposed,
    "DepthwiseConv?D": lambda c, **a: c.finish(depthwise(c.x, c.take("kernel"), **a), a),
    "SeparableConv?D": lambda c, **a: c.finish(convolve(depthwise(c.x, c.take("kernel"), **a), c.take("kernel")), a),
    "MaxPooling?D": lambda c, pool_size, **a: windows(c.x, pool_size, fill=-np.inf, **a).max(0),
    "AveragePooling?D": lambda c, pool_size, **a: np.nanmean(windows(c.x, pool_size, fill=np.nan, **a), 0),
    "GlobalAveragePooling1D": global_average,
    "BatchNormalization": batch_normalization,
    "GroupNormalization": group_normalization,
    "LayerNormalization": lambda c, epsilon, axis=-1, **_: _scaled(
        c, _standardized(c.x, tuple(np.atleast_1d(axis)), epsilon), axis
    ),
    "RMSNormalization": lambda c, epsilon, axis=-1: (
        c.x / np.sqrt((c.x**2).mean(axis, keepdims=True) + epsilon) * _along(c.x, axis, c.take("scale"))
    ),
    "UnitNormalization": lambda c, axis: unit(c.x, axis),
    "Normalization": normalization,
    "Attention": attention,
    "AdditiveAttention": additive_attention,
    "MultiHeadAttention Group*QueryAttention": multi_head_attention,
    "ConvLSTM?D": functools.partial(recurrent, "ConvLSTM"),
    "GRU GRUCell": functools.partial(recurrent, "GRU"),
    "LSTM LSTMCell": functools.partial(recurrent, "LSTM"),
    "SimpleRNN SimpleRNNCell": functools.partial(recurrent, "SimpleRNN"),
    "RNN": lambda c, cell, **a: recurrent("GRU" if "GRU" in cell else "SimpleRNN", c, **a),
    "Bidirectional": bidirectional,
    "StackedRNNCells": stacked_cells,
    "Activation": lambda c, activation: ACTIVATIONS[activation](c.x),
    "ActivityRegularization": lambda c, **_: c.x,
    "ELU": lambda c, alpha: np.where(c.x > 0, c.x, alpha * np.expm1(c.x)),
    "LeakyReLU": lambda c, **slope: np.where(c.x > 0, c.x, next(iter(slope.values())) * c.x),
    "PReLU": lambda c, **_: np.where(c.x > 0, c.x, c.take("alpha") * c.x),
    "ReLU": relu,
    "Softmax": lambda c, axis: softmax(c.x, axis),
    "Masking": lambda c, mask_value: c.x * (c.x != mask_value).any(-1, keepdims=True),
    "Add": lambda c: c.x + c.other,
    "Average": lambda c: (c.x + c.other) / 2,
    "Concatenate": lambda c, axis: np.concatenate([c.x, c.other], axis),
    "Dot": lambda c, **_: unit(c.x) @ unit(c.other).swapaxes(1, 2),
    "Maximum": lambda c: np.maximum(c.x, c.other),
    "Minimum": lambda c: np.minimum(c.x, c.other),
    "Multiply": lambda c: c.x * c.other,
    "Subtract": lambda c: c.x - c.other,
}
