"""Builds, fits and evaluates the models of one session's workload, and reports its progress to the watchdog."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras

from distbench.backends import active_framework, keras_compat
from distbench.backends.arrays import equal_part, is_text, named_arrays, undo_order, uneven_kind
from distbench.backends.framework import Distribution, StepFunction
from distbench.backends.seeding import seed_everything
from distbench.core.errors import Skip, WorkloadError
from distbench.core.failures import Phase
from distbench.core.laws import Law
from distbench.core.schema import Figures
from distbench.core.strategies import PARAMETER_SERVER, PRECISION_POLICIES, SHARDED, TPU, XLA, XLA_GRAD, parse_strategy
from distbench.runtime.laws.table import RUNS
from distbench.runtime.process.heartbeat import Heartbeat
from distbench.runtime.protocol import DATA_FILE, SETUP_SECONDS, Job
from distbench.runtime.tasks import SEED, TrainUnaided
from distbench.runtime.training import loop
from distbench.runtime.training.batches import Batches
from distbench.runtime.training.data import Data, Input, read_data
from distbench.runtime.training.handover import load, save
from distbench.runtime.training.heartbeat_callback import HeartbeatCallback
from distbench.runtime.training.program_workload import ProgramWorkload
from distbench.runtime.training.state import State, read_state, write_state
from distbench.runtime.training.striding import Strided
from distbench.runtime.training.switches import Switches
from distbench.workload import Workload, defines, has_parts


def _shapes(state: State) -> dict[Any, Any]:
    return {key: value.shape for key, value in state.items()}


class Trainer:
    """A workload with its data and its strategy. Creating one imports the workload and reads the data."""

    def __init__(
        self,
        job: Job[Any],
        load_class: Callable[[], type[Workload]],
        build_distribution: Callable[[], Distribution],
        heartbeat: Heartbeat,
    ) -> None:
        self.job = job
        self.heartbeat = heartbeat
        self.neutraliser = active_framework().new_neutraliser(for_other_stacks=job.for_other_stacks)
        self.neutraliser.keeps_batch_statistics = job.batch_statistics
        self._is_unaided = isinstance(job.task, TrainUnaided)
        heartbeat.enter(Phase.IMPORT)
        self._seed(SEED)
        self.workload = load_class()()
        self.parts = self._choose_parts()
        self._switches = Switches(job.switched_off)
        self._switches.change_settings(self.workload)
        self.distribution = build_distribution()
        self.strategy = parse_strategy(job.strategy)
        self.law = RUNS[self.strategy.law](self)
        self.stride = self.law.batches_per_step if self.strategy.law else job.stride
        """How many of Keras's steps distbench's own callbacks are shown as one."""
        self.rounding = job.rounding
        """The spacing of numbers near 1 in the model's coarsest dtype. It is known once a model has been built."""
        self.reusable_model: Any = None
        """A traced model that is known to train like a new one after `reset_variables`, or None.

        It is kept because tracing costs more than training.
        """
        self._has_loop_step = defines(type(self.workload), "loop_step")
        self.uses_custom_loop = self._has_loop_step or bool(self.strategy.loop)
        self._check_variants()
        self._setup_seconds = max(SETUP_SECONDS, self.workload.stall_timeout)
        self.unshuffled_data = self._switches.change_data(self._read_data(), self.workload.batch_size)
        if job.brief:
            self.unshuffled_data = self.unshuffled_data.shortened(self.workload)
        self.epochs = self.workload.epochs
        if job.least_epochs > 1:
            self.epochs = max(self.epochs, self.workload.fit_options.get("initial_epoch", 0) + job.least_epochs)
        self._describe_for_crashes()
        self._shuffled: tuple[int, Data] | None = None
        self._initial_name_counters = dict(keras_compat.name_counters())
        train = self.unshuffled_data.train
        self.keras_shards_input = self._is_unaided and isinstance(train, Batches) and train.from_py_dataset
        """Whether every process gives Keras the whole input, and not only its own part of each batch."""
        if self.keras_shards_input:
            self.distribution.leave_sharding_of_input_to_keras()
        if self.strategy.kind == SHARDED:
            self.distribution.lay_out(getattr(self.workload, "layout", None), self.build)

    def _seed(self, seed: int) -> None:
        if not self._is_unaided:
            seed_everything(seed)

    def _choose_parts(self) -> tuple[str, ...]:
        if not has_parts(type(self.workload)):
            return ()
        workload: Any = self.workload
        chosen = [str(each) for each in workload.parts() if self.job.parts is None or each in self.job.parts]
        workload.chosen_parts = chosen
        return tuple(chosen)

    def _check_variants(self) -> None:
        """Raises Skip if a variant of the strategy cannot work with this workload or these devices."""
        if self.strategy.xla == XLA and not self.distribution.can_compile_whole_step:
            raise Skip("XLA can compile a whole step over replicas only with NCCL or on a TPU; +xla-grad runs here")
        if self.strategy.xla == XLA_GRAD and self._has_loop_step:
            raise Skip("+xla-grad cannot reach into loop_step(); compile the passes there with tf.function")
        if self.strategy.law and self.strategy.kind == PARAMETER_SERVER:
            raise Skip("no law runs under a parameter server")
        if self.strategy.law == Law.BY_BATCH and self.strategy.workers > 1:
            raise Skip("train_on_batch() does not divide a batch among workers")
        if self.uses_custom_loop and "class_weight" in self.workload.fit_options:
            raise Skip("a custom loop takes no class_weight; return sample weights from data()")

    def _read_data(self) -> Data:
        """Returns the workload's data, as it was read by the first session.

        data() still runs in every session, since model() may rely on its side effects.
        """
        self.heartbeat.enter(Phase.DATA, self._setup_seconds)
        self._seed(SEED)
        data = self.workload.recorded_data() if isinstance(self.workload, ProgramWorkload) else read_data(self.workload)
        path = self.job.scratch.parent / DATA_FILE
        if path.exists():
            del data
            data = load(path)
        else:
            save(path, data)
        return data

    def _describe_for_crashes(self) -> None:
        if not self.job.program and (code := getattr(self.workload.model, "__code__", None)):
            self.heartbeat.model_line = f"{Path(code.co_filename).name}:{code.co_firstlineno}, which defines the model"
        train = self.unshuffled_data.train
        size = min(train.first_size(self.workload.batch_size), len(train))
        self.heartbeat.inputs = [
            (
                name,
                "string" if is_text(array) else uneven_kind(array) or str(array.dtype),
                str((size, *array.shape[1:])),
            )
            for name, array in named_arrays(train.chunks[0])
        ]

    def first_batch(self) -> Any:
        """The first batch of the training data, as the framework's tensors."""
        return next(iter(self.unshuffled_data.train.dataset(self.workload.batch_size)))

    def data(self, seed: int = SEED) -> Data:
        """The data in the order for this seed. Arrays are shuffled once by NumPy, and not in each epoch by Keras."""
        if self._shuffled is None or self._shuffled[0] != seed:
            shuffles = self.workload.fit_options.get("shuffle", True)
            self._shuffled = seed, self.unshuffled_data.shuffled(seed) if shuffles else self.unshuffled_data
        return self._shuffled[1]

    def build(self, seed: int = SEED) -> Any:
        """Builds a new model inside the strategy's scope, with seeded weights and with the variants applied."""
        self.heartbeat.enter(Phase.MODEL, self._setup_seconds)
        self._seed(seed)
        keras_compat.name_counters().clear()
        keras_compat.name_counters().update(self._initial_name_counters)
        if self.strategy.precision:
            keras.mixed_precision.set_global_policy(PRECISION_POLICIES[self.strategy.precision])
        initializers = contextlib.nullcontext() if self._is_unaided else active_framework().numpy_initializers(seed)
        with initializers, contextlib.ExitStack() as scope:
            with self._switches.building():
                model = self._new_model(scope)
            if not isinstance(model, keras.Model):
                raise WorkloadError(f"model() must return a Keras model, not {type(model).__name__}")
            if not keras_compat.is_compiled(model):
                raise WorkloadError("model() must return a compiled model; call model.compile() in it")
            self._switches.change_inputs(model)
            keras_compat.build_model(model, lambda: self.first_batch()[0])
            model = self.law.change_model(model)
            self._switches.change_layers(model)
            self._apply_variants(model)
        self.rounding = max(self.rounding, keras_compat.rounding(model))
        if not self.job.as_written:
            self.neutraliser.lower_loss_scale(model)
        if self._batch_parts > 1:
            self.distribution.split_batches(model, self._batch_parts, training=not self.uses_custom_loop)
        return model

    def _new_model(self, scope: contextlib.ExitStack) -> Any:
        """Gets a model from the workload, and enters the strategy's scope in `scope`."""
        if not isinstance(self.workload, ProgramWorkload):
            scope.enter_context(self.distribution.scope())
            return self.workload.model()
        model = self.workload.new_model(self.distribution)
        self.heartbeat.enter(Phase.MODEL, self._setup_seconds)
        scope.enter_context(self.distribution.scope())
        return model

    def _own_callbacks(self, model: Any) -> list[Any]:
        with self.distribution.scope():
            workload = self.workload
            found = workload.callbacks_for(model) if isinstance(workload, ProgramWorkload) else workload.callbacks()
            return self._switches.change_callbacks(found or [])

    def steps_per_execution(self, model: Any) -> int:
        """How many batches the model trains on between two calls of a callback."""
        return 1 if self.uses_custom_loop else keras_compat.steps_per_execution(model)

    def untrained_model(self) -> Any:
        """Returns a model in the state that `build` gives. It reuses the traced model if it can."""
        return (
            self.reusable_model
            if self.reusable_model is not None and self.reset_variables(self.reusable_model)
            else self.build()
        )

    def reset_variables(self, model: Any) -> bool:
        """Gives a trained model the variable values of a new one, and returns whether that was possible.

        It is not if the two have different variables. State outside the variables stays as it is.
        """
        new = self.build()
        try:
            for optimizer in keras_compat.optimizers(new):
                keras_compat.build_optimizer(optimizer, new.trainable_weights)
        except Exception:  # a custom step may use this optimizer for other variables
            return False
        state = read_state(new)
        if _shapes(state) != _shapes(read_state(model)):
            return False
        write_state(model, state)
        return True

    @property
    def _batch_parts(self) -> int:
        """Into how many parts a model on one device splits each batch. Replicas split it by themselves."""
        return self.job.batch_parts if self.distribution.replicas == 1 else 1

    def _apply_variants(self, model: Any) -> None:
        """Applies the XLA variant to the model, and checks that the precision variant has taken effect.

        A case whose variant has no effect is skipped, so that the plain case never runs under the variant's name.
        """
        if policy := PRECISION_POLICIES.get(self.strategy.precision):
            dtype = policy.removeprefix("mixed_")
            if not any(layer.compute_dtype == dtype for layer in keras_compat.layers(model) if layer.weights):
                raise Skip(f"no layer with weights computes in {dtype}: model() sets its own dtypes")
        if self.strategy.xla and self.strategy.kind != TPU:  # a TPU compiles every step
            wanted = self.strategy.xla == XLA and not self.uses_custom_loop
            model.jit_compile = wanted
            if wanted and not model.jit_compile:
                raise Skip("Keras declines jit_compile=True for this model under this strategy; +xla-grad may run")

    def fit_around(self, model: Any, callbacks: tuple[Any, Any], phase: Phase = Phase.RESTARTED_STEPS) -> None:
        """Trains with a pair of callbacks from `restarts.around_steps`, and without needless validation."""
        self.fit(model, first=callbacks[:1], last=callbacks[1:], phase=phase, steps_only=True)

    def fit(
        self,
        model: Any,
        *,
        first: Sequence[Any] = (),
        last: Sequence[Any] = (),
        phase: Phase = Phase.FIT,
        data: Data | None = None,
        steps_only: bool = False,
    ) -> None:
        """Trains as the workload says, with the callbacks `first` and `last` before and after its own.

        With `steps_only`, validation is left out unless one of the workload's callbacks could act on it.
        """
        data = data or self.data()
        self.heartbeat.enter(phase, self._setup_seconds)
        own_callbacks = self._own_callbacks(model)
        if self.stride > 1:
            first, last = ([Strided(each, self.stride) for each in side] for side in (first, last))
        batch_size = self.workload.batch_size
        train, own_batch_size = self._own_part(data.train, batch_size, training=True)
        options = train.arguments(own_batch_size) | self.workload.fit_options
        # The data is already shuffled and split.
        options |= {"epochs": self.epochs, "shuffle": False, "validation_split": 0.0, "verbose": 0}
        if data.validation is not None and (own_callbacks or not steps_only):
            validation, size = self._own_part(data.validation, options.get("validation_batch_size") or batch_size)
            options |= validation.validation_arguments(size)
            takes_arrays = isinstance(options["validation_data"], tuple)
            if options.get("validation_batch_size") or (self.strategy.law and takes_arrays):
                options["validation_batch_size"] = size
        self.neutraliser.rewind(model)
        with self._heartbeat_callback(phase) as heartbeat_callback, self.neutralised():
            if self.uses_custom_loop:
                options["x"] = self.distribution.distribute_dataset(train.dataset(own_batch_size))
            self.law.fit(model, options, [heartbeat_callback, *first, *own_callbacks, *last])

    def fit_as_given(
        self, model: Any, arguments: dict[str, Any], last: Sequence[Any] = (), phase: Phase = Phase.MEMORY
    ) -> None:
        """Calls fit() with these arguments and the workload's callbacks, and changes nothing about its input."""
        with self._heartbeat_callback(phase) as heartbeat_callback, self.neutralised():
            callbacks = [heartbeat_callback, *self._own_callbacks(model), *last]
            model.fit(**arguments | {"verbose": 0, "callbacks": callbacks})

    def fit_briefly(self, model: Any, data: Data, epochs: int, *last: Any, own_callbacks: bool = True) -> None:
        """Trains for whole epochs of this data, whatever the workload's options say about steps and epochs."""
        size = self.workload.batch_size
        options = data.train.arguments(size) | (data.validation.validation_arguments(size) if data.validation else {})
        options |= {"epochs": epochs, "shuffle": False, "verbose": 0}
        if self.uses_custom_loop:
            options["x"] = self.distribution.distribute_dataset(data.train.dataset(size))
        with self._heartbeat_callback(Phase.MEMORY) as heartbeat_callback, self.neutralised():
            own = self._own_callbacks(model) if own_callbacks else []
            self.run_steps(model, options, [heartbeat_callback, *own, *last])

    def run_steps(self, model: Any, options: dict[str, Any], callbacks: list[Any]) -> None:
        """Calls fit() with these arguments, or runs the custom loop on the dataset in `options["x"]`."""
        if self.uses_custom_loop:
            loop.run_loop(model, self._loop_step(model), options["x"], callbacks, options)
        else:
            model.fit(**self.distribution.feed(options), callbacks=callbacks)

    def _own_part(self, source: Input, batch_size: int, *, training: bool = False) -> tuple[Input, int]:
        """The input that this process gives to Keras, and the size of its batches."""
        source, batch_size = self.law.change_input(source, batch_size, training=training)
        index, count = self.distribution.input_part
        if count > 1 and not self.keras_shards_input:
            return source.rearranged(lambda rows: equal_part(rows, index, count), batch_size), batch_size // count
        if order := self.order_of_parts:
            return source.rearranged(lambda rows: undo_order(rows, order), batch_size), batch_size
        return source, batch_size

    @functools.cached_property
    def order_of_parts(self) -> tuple[int, ...]:
        """The order that distbench undoes, since the examples would otherwise meet other dropout masks."""
        return () if self.job.as_written else self.distribution.order_of_parts()

    def _loop_step(self, model: Any) -> StepFunction:
        """The step of the custom loop. It is cached on the model, as fit() caches its own traced step."""
        if "_distbench_step" not in vars(model):
            own_step = functools.partial(self.workload.loop_step, model) if self._has_loop_step else None
            vars(model)["_distbench_step"] = self.distribution.loop_step(model, own_step, self._batch_parts)
        step: StepFunction = vars(model)["_distbench_step"]
        return step

    def evaluate(self, model: Any, phase: Phase = Phase.EVALUATE) -> Figures:
        """Runs evaluate() on the test data. The result is empty for a model that has no loss to evaluate."""
        own_training = self.uses_custom_loop or type(model).train_step is not keras.Model.train_step
        if own_training and type(model).test_step is keras.Model.test_step and keras_compat.has_no_loss(model):
            return {}
        test, batch_size = self._own_part(self.unshuffled_data.test, self.workload.batch_size)
        arguments = self.distribution.feed(test.arguments(batch_size))
        self.neutraliser.rewind(model)
        with self._heartbeat_callback(phase) as heartbeat_callback, self.neutralised():
            return keras_compat.figures(self.law.evaluate(model, arguments, [heartbeat_callback]))

    def after_fit(self, model: Any) -> Any:
        self.heartbeat.enter(Phase.AFTER_FIT, self._setup_seconds)
        self._seed(SEED)
        self.neutraliser.rewind(model)
        with self.neutralised():
            return self.workload.after_fit(model)

    def must_equal(self, model: Any) -> Any:
        self.heartbeat.enter(Phase.MUST_EQUAL, self._setup_seconds)
        self._seed(SEED)
        return self.workload.must_equal(model)

    def neutralised(self) -> Any:
        """The context that switches off dropout and the like, unless the job trains as written."""
        return contextlib.nullcontext() if self.job.as_written else self.neutraliser.active()

    @contextlib.contextmanager
    def _heartbeat_callback(self, phase: Phase) -> Any:
        """Enters a phase, and yields the callback that reports its steps to the watchdog."""
        self.heartbeat.enter(phase, self._setup_seconds)
        yield HeartbeatCallback(self.heartbeat, self.workload.stall_timeout, self._setup_seconds)
        self.heartbeat.enter(phase, self._setup_seconds)
