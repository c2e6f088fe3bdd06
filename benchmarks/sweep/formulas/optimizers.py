"""One update of each optimizer, and the options that they share.

A rule takes a variable `w`, its gradient `g` and a `Step`, and returns the new variable. Where the docs leave a choice,
such as the place of an epsilon, `Step.other_reading` makes the other choice, and Keras may follow either.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Step:
    number: int
    """It counts from 1."""
    rate: float
    variable: str
    slots: defaultdict[str, Any]
    """What the optimizer keeps for this variable. Each slot starts at 0."""
    other_reading: bool

    def average(self, slot: str, decay: float, value: Any) -> Any:
        self.slots[slot] = decay * self.slots[slot] + (1 - decay) * value
        return self.slots[slot]

    def total(self, slot: str, value: Any, decay: float = 1) -> Any:
        self.slots[slot] = decay * self.slots[slot] + value
        return self.slots[slot]

    def root(self, value: Any, epsilon: float) -> Any:
        return np.sqrt(value) + epsilon if self.other_reading else np.sqrt(value + epsilon)


def _rms(x: Any) -> Any:
    return np.sqrt(np.mean(x * x))


def sgd(w: Any, g: Any, s: Step, momentum: float = 0, nesterov: bool = False, **_: Any) -> Any:
    velocity = s.total("velocity", -s.rate * g, momentum)
    return w + (momentum * velocity - s.rate * g if nesterov else velocity)


def adam(w: Any, g: Any, s: Step, beta_1: float, beta_2: float, epsilon: float, amsgrad: bool = False, **_: Any) -> Any:
    """Kingma and Ba, 2014, with the "epsilon hat" of their section 2."""
    m, v = s.average("m", beta_1, g), s.average("v", beta_2, g * g)
    if amsgrad:
        v = s.slots["most"] = np.maximum(s.slots["most"], v)
    return w - s.rate * np.sqrt(1 - beta_2**s.number) / (1 - beta_1**s.number) * m / (np.sqrt(v) + epsilon)


def adamax(w: Any, g: Any, s: Step, beta_1: float, beta_2: float, epsilon: float, **_: Any) -> Any:
    u = s.slots["u"] = np.maximum(beta_2 * s.slots["u"], np.abs(g))
    return w - s.rate / (1 - beta_1**s.number) * s.average("m", beta_1, g) / (u + epsilon)


def nadam(w: Any, g: Any, s: Step, beta_1: float, beta_2: float, epsilon: float, **_: Any) -> Any:
    """Dozat, 2015. The docs do not say how fast the momentum warms up, and the paper does so 250 times as slowly."""
    momenta = beta_1 * (1 - 0.5 * 0.96 ** (np.arange(1, s.number + 2) / (250 if s.other_reading else 1)))
    ahead = momenta[-1] * s.average("m", beta_1, g) / (1 - momenta.prod())
    now = (1 - momenta[-2]) * g / (1 - momenta[:-1].prod())
    return w - s.rate * (ahead + now) / (np.sqrt(s.average("v", beta_2, g * g) / (1 - beta_2**s.number)) + epsilon)


def adadelta(w: Any, g: Any, s: Step, rho: float, epsilon: float, **_: Any) -> Any:
    """Zeiler, 2012."""
    move = g * np.sqrt(s.slots["moves"] + epsilon) / np.sqrt(s.average("squares", rho, g * g) + epsilon)
    s.average("moves", rho, move * move)
    return w - s.rate * move


def adagrad(w: Any, g: Any, s: Step, initial_accumulator_value: float, epsilon: float, **_: Any) -> Any:
    return w - s.rate * g / s.root(initial_accumulator_value + s.total("squares", g * g), epsilon)


def rmsprop(
    w: Any, g: Any, s: Step, rho: float, epsilon: float, momentum: float = 0, centered: bool = False, **_: Any
) -> Any:
    variance = s.average("squares", rho, g * g) - (s.average("mean", rho, g) ** 2 if centered else 0)
    return w - s.total("velocity", s.rate * g / s.root(variance, epsilon), momentum)


def adafactor(
    w: Any,
    g: Any,
    s: Step,
    beta_2_decay: float,
    epsilon_1: float,
    epsilon_2: float,
    clip_threshold: float,
    relative_step: bool = True,
    **_: Any,
) -> Any:
    """Algorithms 4 to 6 of Shazeer and Stern, 2018."""
    v = s.average("squares", 1 - s.number**beta_2_decay, g * g + epsilon_1)
    if w.ndim == 2:
        v = np.outer(v.sum(1), v.sum(0)) / v.sum()
    move = g / np.sqrt(v)
    rate = min(s.rate, s.number**-0.5) if relative_step else s.rate
    return w - rate * max(epsilon_2, _rms(w)) * move / max(1, _rms(move) / clip_threshold)


def ftrl(w: Any, g: Any, s: Step, learning_rate_power: float, beta: float, **a: float) -> Any:
    """McMahan et al., 2013. There an L2 penalty is half the squared norm, and in Keras's regularizers all of it."""
    l1, l2, shrinkage = (a[f"{each}_regularization_strength"] for each in ("l1", "l2", "l2_shrinkage"))
    factor = 1 if s.other_reading else 2
    n = a["initial_accumulator_value"] + s.total("squares", g * g)
    sigma = (n**-learning_rate_power - (n - g * g) ** -learning_rate_power) / s.rate
    z = s.total("z", g + factor * shrinkage * w - sigma * w)
    return (z.clip(-l1, l1) - z) / ((beta + n**-learning_rate_power) / s.rate + factor * l2)


def lamb(w: Any, g: Any, s: Step, beta_1: float, beta_2: float, epsilon: float, **_: Any) -> Any:
    """You et al., 2019."""
    v = s.average("v", beta_2, g * g) / (1 - beta_2**s.number)
    move = s.average("m", beta_1, g) / (1 - beta_1**s.number) / (np.sqrt(v) + epsilon)
    return w - s.rate * _rms(w) / _rms(move) * move


def lion(w: Any, g: Any, s: Step, beta_1: float, beta_2: float, **_: Any) -> Any:
    """Chen et al., 2023."""
    move = np.sign(beta_1 * s.slots["m"] + (1 - beta_1) * g)
    s.average("m", beta_2, g)
    return w - s.rate * move


def muon(w: Any, g: Any, s: Step, momentum: float, ns_steps: int, nesterov: bool = True, **a: Any) -> Any:
    """Jordan et al., 2024, with the scale and the weight decay of Liu et al., 2025."""
    if w.ndim != 2 or s.variable in a.get("exclude_layers", ()):
        w = w * (1 - s.rate * a["adam_weight_decay"] * (a["adam_lr_ratio"] if s.other_reading else 1))
        return w + a["adam_lr_ratio"] * adam(0, g, s, a["adam_beta_1"], a["adam_beta_2"], a["epsilon"])
    m = s.total("m", g, momentum)
    x = g + momentum * m if nesterov else m
    x = x / np.linalg.norm(x)
    for _ in range(ns_steps):
        gram = x @ x.T
        x = a["muon_a"] * x + (a["muon_b"] * gram + a["muon_c"] * gram @ gram) @ x
    return w * (1 - s.rate * a["weight_decay"]) - s.rate * a["rms_rate"] * np.sqrt(max(w.shape)) * x


def schedule_free(
    w: Any, g: Any, s: Step, beta_1: float, beta_2: float, epsilon: float, warmup_steps: int, **a: Any
) -> Any:
    """Defazio et al., 2024. The other reading has their plain average, and decays `w` as the other optimizers do."""
    rate = s.rate * min(s.number / warmup_steps, 1)
    decay, z = a.get("weight_decay", 0) * w, s.slots.get("z", w)
    x = (w - (s.rate * decay if s.other_reading else 0) - (1 - beta_1) * z) / beta_1
    v = s.average("v", beta_2, g * g) / (1 - beta_2**s.number)
    z = s.slots["z"] = z - rate * (g / (np.sqrt(v) + epsilon) + (0 if s.other_reading else decay))
    share = 1 / s.number if s.other_reading else rate**2 / s.total("squared rates", rate**2)
    return (1 - beta_1) * z + beta_1 * ((1 - share) * x + share * z)


OPTIMIZERS: dict[str, Callable[..., Any]] = {
    "Adadelta": adadelta,
    "Adafactor": adafactor,
    "Adagrad": adagrad,
    "Adam": adam,
    "AdamW": adam,
    "Adamax": adamax,
    "Ftrl": ftrl,
    "Lamb": lamb,
    "Lion": lion,
    "Muon": muon,
    "Nadam": nadam,
    "RMSprop": rmsprop,
    "SGD": sgd,
    "ScheduleFreeAdamW": schedule_free,
}
_DECAYS_BY_ITSELF = (muon, schedule_free)


class Optimizer:
    """Applies a rule to named variables, with clipping, decoupled weight decay, accumulation and a moving average."""

    def __init__(self, name: str, arguments: dict[str, Any], variables: dict[str, Any], other_reading: bool) -> None:
        self.variables = dict(variables)
        self._rule, self._arguments, self._other_reading = OPTIMIZERS[name], arguments, other_reading
        self._slots: dict[str, defaultdict[str, Any]] = {each: defaultdict(float) for each in variables}
        self._pending: list[dict[str, Any]] = []
        self._updates = 0
        # The docs do not say whether the moving average starts from the initial weights, or after the first update.
        self._averages = dict(variables) if other_reading else {}

    def apply(self, gradients: dict[str, Any], rate: float) -> None:
        options = self._arguments
        self._pending.append(gradients)
        if len(self._pending) < options.get("gradient_accumulation_steps", 1):
            return
        means = {name: np.mean([each[name] for each in self._pending], 0) for name in gradients}
        self._pending, self._updates = [], self._updates + 1
        decay = 0 if self._rule in _DECAYS_BY_ITSELF else options.get("weight_decay", 0)
        for name, gradient in self._clipped(means).items():
            step = Step(self._updates, rate, name, self._slots[name], self._other_reading)
            new = self.variables[name] = self._rule(
                self.variables[name] * (1 - rate * decay), gradient, step, **options
            )
            momentum = options.get("ema_momentum", 0)
            self._averages[name] = momentum * self._averages.get(name, new) + (1 - momentum) * new
        if self._updates % options.get("ema_overwrite_frequency", np.inf) == 0:
            self.finish()

    def finish(self) -> None:
        """Does what the end of fit() does: the variables take their moving average."""
        if self._arguments.get("use_ema"):
            self.variables = dict(self._averages)

    def _clipped(self, gradients: dict[str, Any]) -> dict[str, Any]:
        value, each_norm, all_norm = (
            self._arguments.get(name, np.inf) for name in ("clipvalue", "clipnorm", "global_clipnorm")
        )
        norms = {name: np.linalg.norm(each) for name, each in gradients.items()}
        overall = all_norm / np.linalg.norm(list(norms.values()))
        return {
            name: each.clip(-value, value) * min(1, each_norm / norms[name], overall)
            for name, each in gradients.items()
        }
