"""What each kind of job does. `distbench.measure.cases` decides their order."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from distbench.records.schema import Devices, Reference, Step
from distbench.strategies import parse_strategy
from distbench.train import compat, devices
from distbench.train.bench import SEED, Bench, load, save
from distbench.train.heartbeat import Heartbeat
from distbench.train.loading import load_workloads
from distbench.train.protocol import Declared, Job, Trained
from distbench.train.randomness import seed_everything
from distbench.train.restarts import Restarts, sample_steps
from distbench.train.state import nudged, read_state, write_state
from distbench.train.timing import time_steps
from distbench.train.trace import Projector, Trace, Tracer, marks, summarise
from distbench.workload import strategies_of

# Twins are nudged in opposite directions, by several float32 units or one unit of a coarser dtype. So when
# rounding tips a ReLU over its edge under a strategy, one of the twins nearly always tips it too.
FLOAT32_NUDGE = 8 * 2.0**-23

# A recheck moves the weights by this share of themselves: far beyond rounding, yet the same step.
RECHECK_JITTER = 1e-3

# A model that is random by design is compared with trainings from this many other seeds.
OTHER_SEEDS = 3


def perform(job: Job, heartbeat: Heartbeat, report_devices: Callable[[Devices], None]) -> object:
    if job.task == "describe":
        return _describe(job.file)
    chosen = devices.configure(parse_strategy(job.strategy))
    report_devices(chosen)
    compat.disable_autotuning()
    if job.task == "time":
        return time_steps(Bench(job, chosen, heartbeat))
    # TensorFloat-32 rounds like float16 on the GPUs that have it, which float32 twins would not show.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    np.seterr(all="ignore")  # weights that are not finite are a result
    return _FIDELITY_TASKS[job.task](Bench(job, chosen, heartbeat))


def _describe(file: Path) -> tuple[Declared, ...]:
    found = load_workloads(file).items()
    return tuple(Declared(name, strategies_of(cls), tuple(cls.requires)) for name, cls in found)


def _trace_path(job: Job) -> Path:
    return job.scratch / ("as-written" if job.as_written else "exact")


def _restarts(job: Job) -> Restarts:
    return Restarts(job.scratch / ("rechecks" if job.recheck else "restarts"))


def _nudges(model: Any) -> tuple[float, float]:
    size = max(FLOAT32_NUDGE, compat.rounding(model))
    return size, -size


def _follow(bench: Bench, model: Any, *, seed: int = SEED, around: tuple[Any, ...] = ()) -> Trace:
    tracer = Tracer(read_state(model, optimizer=False))
    bench.fit(model, first=around[:1], last=[*around[1:], tracer], seed=seed)
    return tracer.finish()


def _reference(bench: Bench) -> Reference:
    model = bench.build()
    untrained = bench.evaluate(model)
    trace = _follow(bench, model)
    save(_trace_path(bench.job), trace)
    traces, evaluations = [trace], [bench.evaluate(model)]

    for index in range(1, 1 + (OTHER_SEEDS if bench.job.as_written else 2)):
        seed = SEED + index if bench.job.as_written else SEED
        twin = bench.build(seed)
        if not bench.job.as_written:
            write_state(twin, nudged(trace.initial, _nudges(model)[index - 1]))
            seed_everything(SEED + index)  # randomness that escaped the neutraliser then shows as noise
        traces.append(_follow(bench, twin, seed=seed))
        evaluations.append(bench.evaluate(twin))

    run, *twins = (summarise(each, trace, figures, figures) for each, figures in zip(traces, evaluations, strict=True))
    data = bench.data()
    return Reference(
        run=run,
        twins=tuple(twins),
        untrained=untrained,
        initial=tuple(Projector(trace.initial)(trace.initial).tolist()),
        marks=marks(trace, traces[1:]),
        data_digest=data.train.digest(),
        batch_size=int(bench.workload.batch_size),
        train_examples=len(data.train),
        test_examples=len(data.test),
        rounding=compat.rounding(model),
        neutralised=tuple(sorted(bench.neutraliser.neutralised)),
        random_left=tuple(sorted(bench.neutraliser.random_left)),
    )


def _fit_around(bench: Bench, model: Any, callbacks: tuple[Any, Any]) -> None:
    bench.fit(model, first=callbacks[:1], last=callbacks[1:], phase="restarted steps")


def _prepare_restarts(bench: Bench) -> None:
    """On one device: save the reference's state around some steps, and what nudging does to each step."""
    job = bench.job
    trace: Trace = load(_trace_path(job))
    restarts = _restarts(job)
    model = bench.build()
    write_state(model, trace.initial)
    steps = job.recheck or sample_steps(trace.last_steps, trace.initial)
    _fit_around(bench, model, restarts.capture(steps, RECHECK_JITTER if job.recheck else 0.0))
    for index, nudge in enumerate(_nudges(model), 1):
        twin = bench.build()
        seed_everything(SEED + index)
        _fit_around(bench, twin, restarts.twin(nudge))


def _train(bench: Bench) -> Trained:
    job = bench.job
    reference: Trace = load(_trace_path(job))
    restarts = _restarts(job)
    steps = set() if job.as_written else restarts.steps

    model = bench.build()
    own = read_state(model, optimizer=False)
    # Usually they are equal already, and writing to every replica would hide copies that start apart.
    if any(not np.array_equal(value, reference.initial[key]) for key, value in own.items()):
        write_state(model, reference.initial)
    # Only a fresh optimizer can take step 1, so that step is checked on the way.
    trace = _follow(bench, model, around=restarts.check(steps & {1}, stop=False))
    evaluated = bench.evaluate(model)
    if steps - {1}:
        _fit_around(bench, model, restarts.check(steps - {1}))

    copy = bench.build(one_device=True)
    write_state(copy, trace.final)
    on_one_device = bench.evaluate(copy, phase="evaluate on one device")
    return Trained(summarise(trace, reference, evaluated, on_one_device), tuple(restarts.results))


def _recheck(bench: Bench) -> tuple[Step, ...]:
    restarts = _restarts(bench.job)
    if restarts.steps:
        _fit_around(bench, bench.build(), restarts.check(restarts.steps))
    return tuple(restarts.results)


def _rehearse(bench: Bench) -> None:
    """Without a reference, all that can be learned is whether the case trains."""
    model = bench.build()
    bench.fit(model)
    bench.evaluate(model)


_FIDELITY_TASKS: dict[str, Callable[[Bench], object]] = {
    "reference": _reference,
    "prepare_restarts": _prepare_restarts,
    "train": _train,
    "recheck": _recheck,
    "rehearse": _rehearse,
}
