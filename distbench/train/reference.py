"""The jobs on one device: the reference, its twins, and what a strategy's results are held against."""

import contextlib
import math
from typing import Any

from distbench.records.schema import Figures, Reference
from distbench.train import compat
from distbench.train.bench import Bench, load, save
from distbench.train.failures import describe_exception
from distbench.train.projections import Projector
from distbench.train.protocol import OTHER_SEEDS, SEED, SPACING, Referenced
from distbench.train.randomness import seed_everything
from distbench.train.restarts import Restarts, sample_steps
from distbench.train.state import nudged, read_state, trainable, write_state
from distbench.train.trace import Trace, follow, marks, starts_alike, summarise, trace_path
from distbench.train.updates import Noise
from distbench.workload import defines

# A recheck moves the weights by this share of themselves: far beyond rounding, yet the same step.
RECHECK_JITTER = 1e-3

_Trained = tuple[Trace, Figures]


def train_reference(bench: Bench) -> Referenced:
    """It also saves the states around some steps, for restarts."""
    job, model = bench.job, bench.build()
    untrained = bench.evaluate(model)
    restarts = Restarts(job.scratch / "restarts")
    planned = sample_steps(_planned_steps(bench, model), read_state(model, optimizer=False))
    test_function, model.test_function = model.test_function, None
    trace = follow(bench, model, around=() if job.as_written else restarts.capture(planned, stop=False))
    # Training shows the neutraliser which layers to treat in evaluation, and a callback may change the model.
    if not (bench.neutraliser.normalising or defines(type(bench.workload), "callbacks")):
        model.test_function = model.test_function or test_function
    save(trace_path(job), trace)
    save(trace_path(job).with_name(f"{trace_path(job).name}-normalising"), bench.neutraliser.normalising)
    has_outputs = defines(type(bench.workload), "after_fit")
    if has_outputs and not job.as_written:
        save(job.scratch / "trained", read_state(model))
    first = trace, bench.evaluate(model)

    if job.as_written:
        others = [_train(bench, bench.build(seed), seed) for seed in OTHER_SEEDS]
    else:
        others = _twins(bench, model, trace)
        if (steps := sample_steps(trace.last_steps, trace.initial)) != planned:  # a callback stopped it early, say
            bench.fit_around(_at_start(bench, trace), restarts.capture(steps))

    run, *twins = (summarise(each, trace, figures, figures) for each, figures in (first, *others))
    data = bench.data()
    reference = Reference(
        run=run,
        twins=tuple(twins),
        untrained=untrained,
        initial=tuple(Projector(trainable(trace.initial))(trace.initial).tolist()),
        marks=marks(trace, [each for each, _ in others]),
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
    return Referenced(reference, has_outputs, trace.step_seconds)


def _planned_steps(bench: Bench, model: Any) -> list[int]:
    """The last step of each epoch, if nothing intervenes."""
    workload, train = bench.workload, bench.data().train
    batches = workload.fit_options.get("steps_per_epoch") or len(train) / max(train.first_size(workload.batch_size), 1)
    steps = math.ceil(batches / bench.steps_at_once(model))
    epochs = max(workload.epochs - workload.fit_options.get("initial_epoch", 0), 1)
    return [steps * epoch for epoch in range(1, epochs + 1)]


def _train(bench: Bench, model: Any, seed: int) -> _Trained:
    return follow(bench, model, seed=seed), bench.evaluate(model)


def _twins(bench: Bench, model: Any, reference: Trace) -> list[_Trained]:
    """The reference's own model, rewound, spares tracing. It may have state that no rewinding reaches, which would
    pass for noise and excuse faults. So such a twin counts only if it starts as the reference did.
    """

    def twin(model: Any, index: int, like: Trace | None = None) -> Trace:
        write_state(model, nudged(reference.initial, bench.nudges[index]))
        seed_everything(SEED + index + 1)  # randomness that escaped the neutraliser then shows as noise
        return follow(bench, model, like=like)

    twins = []
    # A coarser nudge is never that close, and what callbacks keep may show only after an epoch.
    rewinds = bench.rounding == SPACING["float32"] and not defines(type(bench.workload), "callbacks")
    for index in range(len(bench.nudges)):
        trace = None
        with contextlib.suppress(Exception):  # it may not bear a second training at all
            trace = twin(model, index, reference) if rewinds and bench.rewind(model) else None
        if trace and starts_alike(trace, reference):
            bench.traced = model
            twins.append((trace, bench.evaluate(model)))
        else:
            new = bench.build()
            twins.append((twin(new, index), bench.evaluate(new)))
    return twins


def _at_start(bench: Bench, trace: Trace) -> Any:
    model = bench.unused()
    write_state(model, trace.initial)
    return model


def evaluate(bench: Bench) -> Figures:
    """The weights that a strategy's training has left in the scratch folder."""
    path = trace_path(bench.job)
    bench.neutraliser.normalising = load(path.with_name(f"{path.name}-normalising"))
    model = bench.build() if bench.traced is None else bench.traced
    write_state(model, load(bench.job.scratch / "to-evaluate"))
    return bench.evaluate(model, phase="evaluate on one device")


def prepare_recheck(bench: Bench) -> Noise:
    restarts = Restarts(bench.job.scratch / "rechecks")
    model = _at_start(bench, load(trace_path(bench.job)))
    bench.fit_around(model, restarts.capture(bench.job.steps, jitter=RECHECK_JITTER))
    return _noise(bench, restarts)


def step_noise(bench: Bench) -> Noise:
    return _noise(bench, Restarts(bench.job.scratch / "restarts"))


def _noise(bench: Bench, restarts: Restarts) -> Noise:
    """What nudging does to each of the saved steps."""
    for index in range(len(bench.nudges)):
        twin = bench.unused()
        seed_everything(SEED + index + 1)
        bench.fit_around(twin, restarts.twin(bench.nudges[index]))
    if compat.rounding(twin) > SPACING["float32"]:
        _add_float32_twin(bench, restarts)
    return restarts.noise


def _add_float32_twin(bench: Bench, restarts: Restarts) -> None:
    """A long sum in bfloat16 can be 20% off, as for a convolution's bias on a CPU, and a nudged one is off alike."""
    twin = bench.build()
    try:
        compat.compute_in_float32(twin)
        bench.fit_around(twin, restarts.twin(0.0))
    except Exception as error:  # its own code may cast to the coarser dtype
        print(f"No twin in float32: {describe_exception(error)}")
