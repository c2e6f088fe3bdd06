"""The jobs on one device: the reference, its twins, and what a strategy's results are held against."""

import contextlib
import math
from typing import Any

from distbench.backends import keras_compat
from distbench.backends.seeding import seed_everything
from distbench.core.failures import Phase, describe_exception
from distbench.core.schema import SPACING, Figures, Reference
from distbench.runtime.fidelity.projections import Projector
from distbench.runtime.fidelity.restarts import Restarts, sample_steps
from distbench.runtime.fidelity.trace import Trace, follow, marks, starts_alike, summarise, trace_path
from distbench.runtime.fidelity.twins import nudges
from distbench.runtime.fidelity.updates import Noise
from distbench.runtime.tasks import OTHER_SEEDS, SEED, TrainedReference
from distbench.runtime.training.handover import load, save
from distbench.runtime.training.state import nudged, read_state, trainable, write_state
from distbench.runtime.training.trainer import Trainer
from distbench.workload import defines

# A recheck moves the weights by this share of themselves: far beyond rounding, yet the same step.
RECHECK_JITTER = 1e-3

_Trained = tuple[Trace, Figures]


def train_reference(trainer: Trainer) -> TrainedReference:
    """It also saves the states around some steps, for restarts."""
    job, model = trainer.job, trainer.build()
    untrained = trainer.evaluate(model)
    restarts = Restarts(job.scratch / "restarts")
    planned = sample_steps(_planned_steps(trainer, model), read_state(model, optimizer=False))
    test_function, model.test_function = model.test_function, None
    trace = follow(trainer, model, around=() if job.as_written else restarts.capture(planned, stop=False))
    # Training shows the neutraliser which layers to treat in evaluation, and a callback may change the model.
    if not (trainer.neutraliser.normalising or defines(type(trainer.workload), "callbacks")):
        model.test_function = model.test_function or test_function
    save(trace_path(job), trace)
    save(trace_path(job).with_name(f"{trace_path(job).name}-normalising"), trainer.neutraliser.normalising)
    has_outputs = defines(type(trainer.workload), "after_fit")
    if has_outputs and not job.as_written:
        save(job.scratch / "trained", read_state(model))
    first = trace, trainer.evaluate(model)

    if job.as_written:
        others = [_train(trainer, trainer.build(seed), seed) for seed in OTHER_SEEDS]
    else:
        others = _twins(trainer, model, trace)
        if (steps := sample_steps(trace.last_steps, trace.initial)) != planned:  # a callback stopped it early, say
            trainer.fit_around(_at_start(trainer, trace), restarts.capture(steps))

    run, *twins = (summarise(each, trace, figures, figures) for each, figures in (first, *others))
    data = trainer.data()
    reference = Reference(
        run=run,
        twins=tuple(twins),
        untrained=untrained,
        initial=tuple(Projector(trainable(trace.initial))(trace.initial).tolist()),
        marks=marks(trace, [each for each, _ in others]),
        data_digest=data.train.digest(),
        batch_size=int(data.train.first_size(trainer.workload.batch_size)),
        train_examples=len(data.train),
        test_examples=len(data.test),
        rounding=trainer.rounding,
        neutralised=tuple(sorted(trainer.neutraliser.neutralised)),
        random_left=tuple(sorted(trainer.neutraliser.random_left)),
        xla=bool(model.jit_compile),
        bands={str(name): (float(band[0]), float(band[1])) for name, band in trainer.workload.bands.items()},
    )
    return TrainedReference(reference, has_outputs, trace.step_seconds)


def _planned_steps(trainer: Trainer, model: Any) -> list[int]:
    """The last step of each epoch, if nothing intervenes."""
    workload, train = trainer.workload, trainer.data().train
    batches = workload.fit_options.get("steps_per_epoch") or len(train) / max(train.first_size(workload.batch_size), 1)
    steps = math.ceil(batches / trainer.steps_at_once(model))
    epochs = max(workload.epochs - workload.fit_options.get("initial_epoch", 0), 1)
    return [steps * epoch for epoch in range(1, epochs + 1)]


def _train(trainer: Trainer, model: Any, seed: int) -> _Trained:
    return follow(trainer, model, seed=seed), trainer.evaluate(model)


def _twins(trainer: Trainer, model: Any, reference: Trace) -> list[_Trained]:
    """The reference's own model, rewound, spares tracing. It may have state that no rewinding reaches, which would
    pass for noise and excuse faults. So such a twin counts only if it starts as the reference did.
    """

    def twin(model: Any, index: int, like: Trace | None = None) -> Trace:
        write_state(model, nudged(reference.initial, nudges(trainer.rounding)[index]))
        seed_everything(SEED + index + 1)  # randomness that escaped the neutraliser then shows as noise
        return follow(trainer, model, like=like)

    twins = []
    # A coarser nudge is never that close, and what callbacks keep may show only after an epoch.
    rewinds = trainer.rounding == SPACING["float32"] and not defines(type(trainer.workload), "callbacks")
    for index in range(len(nudges(trainer.rounding))):
        trace = None
        with contextlib.suppress(Exception):  # it may not bear a second training at all
            trace = twin(model, index, reference) if rewinds and trainer.rewind(model) else None
        if trace and starts_alike(trace, reference):
            trainer.traced = model
            twins.append((trace, trainer.evaluate(model)))
        else:
            new = trainer.build()
            twins.append((twin(new, index), trainer.evaluate(new)))
    return twins


def _at_start(trainer: Trainer, trace: Trace) -> Any:
    model = trainer.unused()
    write_state(model, trace.initial)
    return model


def evaluate(trainer: Trainer) -> Figures:
    """The weights that a strategy's training has left in the scratch folder."""
    path = trace_path(trainer.job)
    trainer.neutraliser.normalising = load(path.with_name(f"{path.name}-normalising"))
    model = trainer.build() if trainer.traced is None else trainer.traced
    write_state(model, load(trainer.job.scratch / "to-evaluate"))
    return trainer.evaluate(model, phase=Phase.EVALUATE_ON_ONE_DEVICE)


def prepare_recheck(trainer: Trainer, steps: tuple[int, ...]) -> Noise:
    restarts = Restarts(trainer.job.scratch / "rechecks")
    model = _at_start(trainer, load(trace_path(trainer.job)))
    trainer.fit_around(model, restarts.capture(steps, jitter=RECHECK_JITTER))
    return _noise(trainer, restarts)


def step_noise(trainer: Trainer) -> Noise:
    return _noise(trainer, Restarts(trainer.job.scratch / "restarts"))


def _noise(trainer: Trainer, restarts: Restarts) -> Noise:
    """What nudging does to each of the saved steps."""
    for index in range(len(nudges(trainer.rounding))):
        twin = trainer.unused()
        seed_everything(SEED + index + 1)
        trainer.fit_around(twin, restarts.twin(nudges(trainer.rounding)[index]))
    if keras_compat.rounding(twin) > SPACING["float32"]:
        _add_float32_twin(trainer, restarts)
    return restarts.noise


def _add_float32_twin(trainer: Trainer, restarts: Restarts) -> None:
    """A long sum in bfloat16 can be 20% off, as for a convolution's bias on a CPU, and a nudged one is off alike."""
    twin = trainer.build()
    try:
        keras_compat.compute_in_float32(twin)
        trainer.fit_around(twin, restarts.twin(0.0))
    except Exception as error:  # its own code may cast to the coarser dtype
        print(f"No twin in float32: {describe_exception(error)}")
