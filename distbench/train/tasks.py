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
from distbench.train.failures import describe_exception
from distbench.train.heartbeat import Heartbeat
from distbench.train.loading import load_workloads
from distbench.train.outputs import check_outputs, expect_outputs
from distbench.train.projections import Projector
from distbench.train.protocol import OTHER_SEEDS, SPACING, Declared, Job, Referenced, Trained
from distbench.train.randomness import seed_everything
from distbench.train.restarts import Restarts, sample_steps
from distbench.train.state import nudged, read_state, start_from, trainable, write_state
from distbench.train.timing import time_steps
from distbench.train.trace import Trace, Tracer, marks, summarise
from distbench.workload import defines, strategies_of, tier_of

# A recheck moves the weights by this share of themselves: far beyond rounding, yet the same step.
RECHECK_JITTER = 1e-3


def perform(job: Job, heartbeat: Heartbeat, report_devices: Callable[[Devices], None]) -> object:
    if job.task == "describe":
        return _describe(job.file)
    chosen, build_strategy = devices.configure(parse_strategy(job.strategy), heartbeat.worker or 0)
    report_devices(chosen)
    compat.disable_autotuning()
    if job.task == "time":
        return time_steps(Bench(job, build_strategy, heartbeat))
    # TensorFloat-32 rounds like float16 on the GPUs that have it, which float32 twins would not show.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    np.seterr(all="ignore")  # weights that are not finite are a result
    return _FIDELITY_TASKS[job.task](Bench(job, build_strategy, heartbeat))


def _describe(file: Path) -> tuple[Declared, ...]:
    found = load_workloads(file).items()
    return tuple(Declared(name, strategies_of(cls), tuple(cls.requires), tier_of(cls)) for name, cls in found)


def _trace_path(job: Job) -> Path:
    return job.scratch / ("as-written" if job.as_written else "exact")


def _restarts(job: Job) -> Restarts:
    return Restarts(job.scratch / ("rechecks" if job.recheck else "restarts"))


def _follow(bench: Bench, model: Any, *, seed: int = SEED, around: tuple[Any, ...] = ()) -> Trace:
    tracer = Tracer(read_state(model, optimizer=False), bench.workload.bands, sketched=bench.variants.workers > 1)
    bench.fit(model, first=around[:1], last=[*around[1:], tracer], data=bench.data(seed))
    return tracer.finish()


def _reference(bench: Bench) -> Referenced:
    model = bench.build()
    untrained = bench.evaluate(model)
    model.test_function = None  # the neutraliser learns from training which layers to treat in evaluation
    trace = _follow(bench, model)
    save(_trace_path(bench.job), trace)
    has_outputs = defines(type(bench.workload), "after_fit")
    if has_outputs and not bench.job.as_written:
        save(bench.job.scratch / "trained", read_state(model))
    traces, evaluations = [trace], [bench.evaluate(model)]

    for index, seed in enumerate(OTHER_SEEDS if bench.job.as_written else (SEED, SEED), 1):
        twin = bench.build(seed)
        if not bench.job.as_written:
            write_state(twin, nudged(trace.initial, bench.nudges[index - 1]))
            seed_everything(SEED + index)  # randomness that escaped the neutraliser then shows as noise
        traces.append(_follow(bench, twin, seed=seed))
        evaluations.append(bench.evaluate(twin))

    run, *twins = (summarise(each, trace, figures, figures) for each, figures in zip(traces, evaluations, strict=True))
    data = bench.data()
    reference = Reference(
        run=run,
        twins=tuple(twins),
        untrained=untrained,
        initial=tuple(Projector(trainable(trace.initial))(trace.initial).tolist()),
        marks=marks(trace, traces[1:]),
        data_digest=data.train.digest(),
        batch_size=int(data.train.first_size(bench.workload.batch_size)),
        train_examples=len(data.train),
        test_examples=len(data.test),
        rounding=bench.rounding,
        neutralised=tuple(sorted(bench.neutraliser.neutralised)),
        random_left=tuple(sorted(bench.neutraliser.random_left)),
        xla=bool(model.jit_compile),
        bands={str(name): (float(band[0]), float(band[1])) for name, band in bench.workload.bands.items()},
    )
    return Referenced(reference, has_outputs)


def _fit_around(bench: Bench, model: Any, callbacks: tuple[Any, Any]) -> None:
    bench.fit(model, first=callbacks[:1], last=callbacks[1:], phase="restarted steps", steps_only=True)


def _prepare_restarts(bench: Bench) -> None:
    """On one device: save the reference's state around some steps, and what nudging does to each step."""
    job = bench.job
    trace: Trace = load(_trace_path(job))
    restarts = _restarts(job)
    model = bench.build()
    write_state(model, trace.initial)
    steps = job.recheck or sample_steps(trace.last_steps, trace.initial)
    _fit_around(bench, model, restarts.capture(steps, RECHECK_JITTER if job.recheck else 0.0))
    for index, nudge in enumerate(bench.nudges, 1):
        twin = bench.build()
        seed_everything(SEED + index)
        _fit_around(bench, twin, restarts.twin(nudge))
    if compat.rounding(model) > SPACING["float32"]:
        _add_float32_twin(bench, restarts)


def _add_float32_twin(bench: Bench, restarts: Restarts) -> None:
    """A long sum in bfloat16 can be 20% off, as for a convolution's bias on a CPU, and a nudged one is off alike."""
    twin = bench.build()
    try:
        compat.compute_in_float32(twin)
        _fit_around(bench, twin, restarts.twin(0.0))
    except Exception as error:  # its own code may cast to the coarser dtype
        print(f"No twin in float32: {describe_exception(error)}")


def _train(bench: Bench) -> Trained:
    job = bench.job
    reference: Trace = load(_trace_path(job))
    restarts = _restarts(job)
    steps = set() if job.as_written else restarts.steps

    model = bench.build(job.seed)
    if job.seed == SEED:
        start_from(model, reference.initial)
    # Only a fresh optimizer can take step 1, so that step is checked on the way.
    trace = _follow(bench, model, seed=job.seed, around=restarts.check(steps & {1}, stop=False))
    evaluated = None if bench.loops else bench.evaluate(model)  # a custom loop asks nothing of Keras's own steps
    if steps - {1}:
        _fit_around(bench, model, restarts.check(steps - {1}))

    copy = bench.build(one_device=True)
    write_state(copy, trace.final)
    on_one_device = bench.evaluate(copy, phase="evaluate on one device")
    run = summarise(trace, reference, on_one_device if evaluated is None else evaluated, on_one_device)
    return Trained(run, tuple(restarts.results), tuple(trace.sketches))


def _recheck(bench: Bench) -> tuple[Step, ...]:
    restarts = _restarts(bench.job)
    if restarts.steps:
        _fit_around(bench, bench.build(), restarts.check(restarts.steps))
    return tuple(restarts.results)


def _rehearse(bench: Bench) -> None:
    """Without a reference, all that can be learned is whether the case trains."""
    model = bench.build()
    bench.fit(model)
    if not bench.loops:
        bench.evaluate(model)


_FIDELITY_TASKS: dict[str, Callable[[Bench], object]] = {
    "start": lambda bench: None,
    "reference": _reference,
    "prepare_restarts": _prepare_restarts,
    "train": _train,
    "recheck": _recheck,
    "expect_outputs": lambda bench: expect_outputs(bench, load(bench.job.scratch / "trained")),
    "outputs": lambda bench: check_outputs(bench, load(bench.job.scratch / "trained")),
    "rehearse": _rehearse,
}
