"""What each kind of job does. `distbench.measure.cases` decides their order."""

from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import numpy as np
import tensorflow as tf

from distbench.records.schema import Devices
from distbench.strategies import parse_strategy
from distbench.train import compat, devices, reference
from distbench.train.bench import Bench, load, save
from distbench.train.heartbeat import Heartbeat
from distbench.train.loading import load_workloads
from distbench.train.outputs import check_outputs, expect_outputs
from distbench.train.protocol import SEED, Declared, Job, Trained
from distbench.train.restarts import Restarts
from distbench.train.state import start_from
from distbench.train.timing import time_steps
from distbench.train.trace import Trace, follow, summarise, trace_path
from distbench.train.updates import Compared
from distbench.workload import defines, strategies_of, tier_of


def perform(
    job: Job, heartbeat: Heartbeat, report_devices: Callable[[Devices], None], answer: Callable[[object], Job]
) -> NoReturn:
    """A session's jobs. `answer` takes one's result, and waits for the next."""
    while job.task == "describe":
        job = answer(_describe(job.file))
    chosen, build_strategy = devices.configure(parse_strategy(job.strategy), heartbeat.worker or 0, job.seat)
    report_devices(chosen)
    compat.disable_autotuning()
    compat.keep_generated_code_in(job.scratch)
    if job.task == "time":
        time_steps(Bench(job, build_strategy, heartbeat), answer, on_cpu="CPU" in chosen.kind)
    # TensorFloat-32 rounds like float16 on the GPUs that have it, which float32 twins would not show.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    np.seterr(all="ignore")  # weights that are not finite are a result
    if job.strategy == parse_strategy(job.strategy).reference:
        compat.keep_array_datasets()
    bench = Bench(job, build_strategy, heartbeat)
    while True:
        bench.job = answer(_FIDELITY_TASKS[bench.job.task](bench))


def _describe(file: Path) -> tuple[Declared, ...]:
    return tuple(
        Declared(
            name,
            strategies_of(cls),
            tuple(cls.requires),
            tier_of(cls),
            may_write=defines(cls, "callbacks") or defines(cls, "after_fit"),
        )
        for name, cls in load_workloads(file).items()
    )


def _train(bench: Bench) -> Trained:
    job = bench.job
    expected: Trace = load(trace_path(job))
    restarts = Restarts(job.scratch / "restarts")

    model = bench.build(job.seed)
    if job.seed == SEED:
        start_from(model, expected.initial)
    trace = follow(bench, model, seed=job.seed, around=() if job.as_written else restarts.follow(restarts.steps))
    if not bench.heartbeat.worker:
        save(job.scratch / "to-evaluate", trace.final)
    evaluated = {} if bench.loops else bench.evaluate(model)

    # Only a fresh optimizer can take step 1, and it did start from the reference's state.
    restarts.results = {step: each for step, each in restarts.results.items() if step == 1 or each.agrees}
    again = set() if job.as_written else restarts.steps - restarts.results.keys() - {1}
    if bench.variants.workers > 1 and not job.as_written and _on_any_worker(bench, bool(again)):
        again = restarts.steps - {1}
    if again:
        bench.fit_around(model, restarts.check(again))
    steps = tuple(each for _, each in sorted(restarts.results.items()))
    run = summarise(trace, expected, evaluated, {})
    return Trained(run, not bench.loops, steps, tuple(trace.sketches), trace.step_seconds)


def _on_any_worker(bench: Bench, flag: bool) -> bool:
    """Workers must take the same steps, or one would wait for the others for ever."""
    value = bench.strategy.experimental_distribute_values_from_function(lambda _: tf.constant(float(flag)))
    return bool(bench.strategy.reduce("SUM", value, axis=None) > 0)


def _recheck(bench: Bench) -> tuple[Compared, ...]:
    restarts = Restarts(bench.job.scratch / "rechecks")
    if restarts.steps:
        bench.fit_around(bench.build(), restarts.check(restarts.steps))
    return tuple(restarts.results.values())


def _rehearse(bench: Bench) -> None:
    """Without a reference, all that can be learned is whether the case trains."""
    model = bench.build()
    bench.fit(model)
    if not bench.loops:
        bench.evaluate(model)


_FIDELITY_TASKS: dict[str, Callable[[Bench], object]] = {
    "start": lambda bench: None,
    "reference": reference.train_reference,
    "train": _train,
    "evaluate": reference.evaluate,
    "step_noise": reference.step_noise,
    "prepare_recheck": reference.prepare_recheck,
    "recheck": _recheck,
    "expect_outputs": lambda bench: expect_outputs(bench, load(bench.job.scratch / "trained")),
    "outputs": lambda bench: check_outputs(bench, load(bench.job.scratch / "trained")),
    "rehearse": _rehearse,
    "fit": lambda bench: bench.fit(bench.build()),  # the bare training, which perf/speed.py holds the others against
}
