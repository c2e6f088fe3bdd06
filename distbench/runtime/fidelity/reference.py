"""The tasks that run on one device: they train the reference and its twins, and measure the noise of single steps."""

import contextlib
import math
from typing import Any

from distbench.backends import keras_compat
from distbench.backends.seeding import seed_everything
from distbench.core.errors import Skip
from distbench.core.failures import Phase, describe_exception
from distbench.core.schema import SPACING, Figures, Reference
from distbench.runtime.fidelity.projections import Projector
from distbench.runtime.fidelity.restarts import Restarts, sample_steps
from distbench.runtime.fidelity.trace import Trace, marks, starts_alike, summarise, trace_path, train_with_trace
from distbench.runtime.fidelity.twins import nudges
from distbench.runtime.fidelity.updates import Noise
from distbench.runtime.laws.table import reason_against
from distbench.runtime.tasks import OTHER_SEEDS, SEED, TrainedReference
from distbench.runtime.training.batches import Batches
from distbench.runtime.training.handover import load, save
from distbench.runtime.training.real_input import has_real_input
from distbench.runtime.training.state import nudged, read_state, trainable, write_state
from distbench.runtime.training.trainer import Trainer
from distbench.workload import defines

# A recheck moves each weight by this share of its value. That is far more than rounding does, but little enough that
# the step stays essentially the same.
RECHECK_JITTER = 1e-3

_Trained = tuple[Trace, Figures]


def train_reference(trainer: Trainer) -> TrainedReference:
    """Trains the reference and its twins, and saves the states before and after some steps for restarting them.

    In a training as written, the twins are trainings from other seeds, and no steps are saved. A first look saves
    none either, and the reference stands in for its twins.
    """
    if trainer.strategy.law and (reason := reason_against(trainer, trainer.strategy.law)):
        raise Skip(reason)
    job, model = trainer.job, trainer.build()
    untrained = trainer.evaluate(model)
    restarts = Restarts(job.scratch / "restarts")
    planned = sample_steps(_planned_last_steps(trainer, model), read_state(model, optimizer=False))
    test_function, model.test_function = model.test_function, None
    around = () if job.as_written or job.first_look else restarts.capture(planned, stop=False)
    trace = train_with_trace(trainer, model, around=around)
    # Reuse the traced test function, unless it may be out of date: training tells the neutraliser which layers to
    # change in evaluation, and a callback may change the model.
    if not (trainer.neutraliser.normalising or defines(type(trainer.workload), "callbacks")):
        model.test_function = model.test_function or test_function
    save(trace_path(job), trace)
    save(trace_path(job).with_name(f"{trace_path(job).name}-normalising"), trainer.neutraliser.normalising)
    has_outputs, has_equalities = (defines(type(trainer.workload), each) for each in ("after_fit", "must_equal"))
    if (has_outputs or has_equalities) and not job.as_written:
        save(job.scratch / "trained", read_state(model))
    first = trace, trainer.evaluate(model)

    if job.first_look:
        others = [first]
        trainer.reusable_model = model if _may_reuse(trainer) and not job.as_written else None
    elif job.as_written:
        others = [_train_and_evaluate(trainer, trainer.build(seed), seed) for seed in OTHER_SEEDS]
    else:
        others = _train_twins(trainer, model, trace)
        # If the training took other steps than planned, say because a callback stopped it, save the states again.
        if (steps := sample_steps(trace.last_steps, trace.initial)) != planned:
            trainer.fit_around(_model_at_start(trainer, trace), restarts.capture(steps))

    run, *twins = (summarise(each, trace, figures, figures) for each, figures in (first, *others))
    data = trainer.data()
    figures = [*run.evaluated.values(), *(value for epoch in run.epochs for value in epoch.figures.values())]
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
        left_on=tuple(sorted(trainer.neutraliser.left_on)),
        xla=bool(model.jit_compile),
        bands={str(name): (float(band[0]), float(band[1])) for name, band in trainer.workload.bands.items()},
        bad_data="" if run.finite and all(map(math.isfinite, figures)) else data.first_non_finite(),
        from_generator=isinstance(data.train, Batches) and data.train.from_generator,
    )
    return TrainedReference(reference, has_outputs, trace.step_seconds, has_equalities, has_real_input(trainer))


def _planned_last_steps(trainer: Trainer, model: Any) -> list[int]:
    """The last step of each epoch, provided that no callback ends the training early."""
    workload, train = trainer.workload, trainer.data().train
    batches = workload.fit_options.get("steps_per_epoch") or len(train) / max(train.first_size(workload.batch_size), 1)
    steps = math.ceil(batches / (trainer.steps_per_execution(model) * trainer.stride))
    epochs = max(trainer.epochs - workload.fit_options.get("initial_epoch", 0), 1)
    return [steps * epoch for epoch in range(1, epochs + 1)]


def _train_and_evaluate(trainer: Trainer, model: Any, seed: int) -> _Trained:
    return train_with_trace(trainer, model, seed=seed), trainer.evaluate(model)


def _train_twins(trainer: Trainer, model: Any, reference: Trace) -> list[_Trained]:
    """Trains and evaluates the twins, from the reference's initial weights with a nudge.

    Where it can, it resets and reuses the reference's model, which saves tracing. That model may keep state outside its
    variables, which would be mistaken for noise and so excuse real faults. Such a twin therefore counts only if its
    first steps match the reference's, and otherwise a new model is built.
    """

    def train_twin(model: Any, index: int, must_match: Trace | None = None) -> Trace:
        write_state(model, nudged(reference.initial, nudges(trainer.rounding)[index]))
        seed_everything(SEED + index + 1)  # randomness that escaped the neutraliser then shows as noise
        return train_with_trace(trainer, model, must_match=must_match)

    twins = []
    may_reuse = _may_reuse(trainer)
    for index in range(len(nudges(trainer.rounding))):
        trace = None
        with contextlib.suppress(Exception):  # some models cannot be trained a second time
            trace = train_twin(model, index, reference) if may_reuse and trainer.reset_variables(model) else None
        if trace and starts_alike(trace, reference):
            trainer.reusable_model = model
            twins.append((trace, trainer.evaluate(model)))
        else:
            new_model = trainer.build()
            twins.append((train_twin(new_model, index), trainer.evaluate(new_model)))
    return twins


def _may_reuse(trainer: Trainer) -> bool:
    """Whether comparing the first steps can show that a model keeps no state outside its variables.

    That works only in float32, since a coarser nudge never matches so closely. It also misses state in callbacks, which
    may show only after an epoch.
    """
    return trainer.rounding == SPACING["float32"] and not defines(type(trainer.workload), "callbacks")


def _model_at_start(trainer: Trainer, trace: Trace) -> Any:
    model = trainer.untrained_model()
    write_state(model, trace.initial)
    return model


def evaluate(trainer: Trainer) -> Figures:
    """Evaluates on one device the weights that a strategy's training has left in the scratch folder."""
    path = trace_path(trainer.job)
    trainer.neutraliser.normalising = load(path.with_name(f"{path.name}-normalising"))
    model = trainer.build() if trainer.reusable_model is None else trainer.reusable_model
    write_state(model, load(trainer.job.scratch / "to-evaluate"))
    return trainer.evaluate(model, phase=Phase.EVALUATE_ON_ONE_DEVICE)


def prepare_recheck(trainer: Trainer, steps: tuple[int, ...]) -> Noise:
    """Saves these steps again from weights that are moved by RECHECK_JITTER, and returns their noise."""
    restarts = Restarts(trainer.job.scratch / "rechecks")
    model = _model_at_start(trainer, load(trace_path(trainer.job)))
    trainer.fit_around(model, restarts.capture(steps, jitter=RECHECK_JITTER))
    return _measure_noise(trainer, restarts)


def step_noise(trainer: Trainer) -> Noise:
    """Measures the noise of the steps that `train_reference` has saved."""
    return _measure_noise(trainer, Restarts(trainer.job.scratch / "restarts"))


def _measure_noise(trainer: Trainer, restarts: Restarts) -> Noise:
    """Repeats the saved steps from nudged weights, and returns the largest gap for each step and variable."""
    for index in range(len(nudges(trainer.rounding))):
        twin = trainer.untrained_model()
        seed_everything(SEED + index + 1)
        trainer.fit_around(twin, restarts.measure_noise(nudges(trainer.rounding)[index]))
    if keras_compat.rounding(twin) > SPACING["float32"]:
        _add_float32_twin(trainer, restarts)
    return restarts.noise


def _add_float32_twin(trainer: Trainer, restarts: Restarts) -> None:
    """Adds to the noise the gap between the saved steps and the same steps computed in float32.

    A long sum in bfloat16 can be 20% off, as for a convolution's bias on a CPU. Nudged twins do not reveal that, since
    they are off in the same way.
    """
    twin = trainer.build()
    try:
        keras_compat.compute_in_float32(twin)
        trainer.fit_around(twin, restarts.measure_noise(0.0))
    except Exception as error:  # the model's own code may cast to the coarser dtype
        print(f"No twin in float32: {describe_exception(error)}")
