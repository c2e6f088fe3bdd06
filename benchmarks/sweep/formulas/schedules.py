"""The learning rate of each schedule at a step, which counts from 0."""

import bisect
import math
from collections.abc import Callable


def cosine(
    step: float,
    initial_learning_rate: float,
    decay_steps: float,
    alpha: float = 0,
    warmup_target: float | None = None,
    warmup_steps: int = 0,
) -> float:
    peak = initial_learning_rate if warmup_target is None else warmup_target
    if step < warmup_steps:
        return initial_learning_rate + (peak - initial_learning_rate) * step / warmup_steps
    done = min((step - warmup_steps) / decay_steps, 1)
    return peak * ((1 - alpha) * (1 + math.cos(math.pi * done)) / 2 + alpha)


def cosine_restarts(
    step: float, initial_learning_rate: float, first_decay_steps: float, t_mul: float, m_mul: float, alpha: float
) -> float:
    """Equation 5 of Loshchilov and Hutter, 2016. Each period ends at the same least rate."""
    length, height = first_decay_steps, 1.0
    while step >= length:
        step, length, height = step - length, length * t_mul, height * m_mul
    return initial_learning_rate * ((1 - alpha) * cosine(step, height, length) + alpha)


def exponential(
    step: int, initial_learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> float:
    return initial_learning_rate * math.pow(decay_rate, step // decay_steps if staircase else step / decay_steps)


def inverse_time(
    step: int, initial_learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
) -> float:
    return initial_learning_rate / (1 + decay_rate * (step // decay_steps if staircase else step / decay_steps))


def polynomial(
    step: int,
    initial_learning_rate: float,
    decay_steps: int,
    end_learning_rate: float,
    power: float,
    cycle: bool = False,
) -> float:
    length = decay_steps * max(math.ceil(step / decay_steps), 1) if cycle else decay_steps
    return (initial_learning_rate - end_learning_rate) * math.pow(1 - min(step / length, 1), power) + end_learning_rate


SCHEDULES: dict[str, Callable[..., float]] = {
    "CosineDecay": cosine,
    "CosineDecayRestarts": cosine_restarts,
    "ExponentialDecay": exponential,
    "InverseTimeDecay": inverse_time,
    "PiecewiseConstantDecay": lambda step, boundaries, values: values[bisect.bisect_left(boundaries, step)],
    "PolynomialDecay": polynomial,
}
