"""Makes a workload of a saved model: it is loaded, predicts, is evaluated, and resumes its training."""

import contextlib
import inspect
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np

from distbench.backends import keras_compat
from distbench.backends.arrays import leaves, map_arrays, named_arrays
from distbench.backends.framework import Distribution
from distbench.core.errors import Skip, WorkloadError
from distbench.core.failures import describe_exception
from distbench.project.programs import Program
from distbench.runtime.laws.saving import own_objects
from distbench.runtime.programs.passing_over import build_as_fit_would
from distbench.runtime.programs.recording import Script
from distbench.runtime.programs.script_workloads import ScriptWorkload, script_workload
from distbench.runtime.training.data import Data, first_batch, first_batches
from distbench.runtime.training.examples import Examples, read_examples, with_text_tensors
from distbench.runtime.training.observing import is_own
from distbench.runtime.training.program_workload import ProgramWorkload
from distbench.runtime.training.state import State, read_state, write_state

# The resumed training takes this many steps. The first shows whether the optimizer's state has come back.
_STEPS = 8
_BATCH_SIZE = 16
# The length that made-up examples have along an axis for which the model takes any.
_ANY_LENGTH = 32

_LOADED = "_distbench_loaded"
_UNKNOWN_OBJECT = re.compile(r"(?:Could not locate (?:class|function)|Unknown \w+(?: function)?:) '([^']+)'")


def _h5_config(path: Path) -> Any:
    """The configuration in a legacy .h5 file, or None if it holds only weights."""
    with h5py.File(path, "r") as file:
        text = file.attrs.get("model_config")
    return text and json.loads(text)


def _holds_code(config: Any) -> bool:
    if isinstance(config, dict):
        is_lambda = config.get("class_name") == "__lambda__" or config.get("function_type") == "lambda"
        return is_lambda or _holds_code(list(config.values()))
    return isinstance(config, list) and any(map(_holds_code, config))


def _has_only_weights(program: Program) -> bool:
    """Also refuses a file that is damaged, or that no Keras could load safely."""
    path = program.model
    assert path
    if not (zipfile.is_zipfile(path) or h5py.is_hdf5(path)):
        raise WorkloadError(f"{path.name} is not a saved model: it is neither a .keras archive nor an HDF5 file")
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            config = "config.json" in archive.namelist() and json.loads(archive.read("config.json"))
    else:
        config = _h5_config(path)
    if _holds_code(config):  # many releases ignore safe mode for an .h5 file
        raise WorkloadError(
            f"{path.name} holds a Lambda layer's code, which Keras's safe mode does not load. Save the weights alone, "
            "and pass them beside the --script that builds the model"
        )
    if not (config or program.has_script):
        raise WorkloadError(f"{path.name} holds only weights; add the --script that builds their model")
    return not config


class _SavedModel(ProgramWorkload):
    program: Program
    of_script: ScriptWorkload | None
    has_only_weights: bool

    batch_size = _BATCH_SIZE
    fit_options = {"shuffle": False}

    def _load(self, distribution: Distribution | None) -> Any:
        path, fit = str(self.program.model), None
        if self.of_script and distribution and self.has_only_weights:
            model = self.of_script.new_model(distribution)
            with distribution.scope():
                build_as_fit_would(model, first_batch(self.of_script.recorded_data().train, self.batch_size))
                model.load_weights(path)
            return model
        if self.of_script:
            with self.of_script.script.seeded():
                fit = self.of_script.reach_fit()
        return self._load_whole(path, fit.namespace if fit else {}, fit.model if fit else None, distribution)

    def _load_whole(self, path: str, namespace: dict[str, Any], like: Any, distribution: Distribution | None) -> Any:
        own = {name: each for name, each in namespace.items() if inspect.isclass(each) or inspect.isfunction(each)}
        own = {name: each for name, each in own.items() if is_own(each)} | (own_objects(like) if like else {})
        with distribution.scope() if distribution else contextlib.nullcontext():
            try:
                model = keras_compat.load_safely(path, own)
            except (TypeError, ValueError) as error:
                if self.of_script or not (unknown := _UNKNOWN_OBJECT.search(str(error))):
                    raise
                raise WorkloadError(
                    f"the saved model needs `{unknown[1]}`; add the --script that defines it"
                ) from error
            if not keras_compat.is_compiled(model) or model.optimizer is None:
                model.compile("sgd", "mse")
        return model

    def new_model(self, distribution: Distribution) -> Any:
        model = self._load(distribution)
        vars(model)[_LOADED] = _Weights(read_state(model, optimizer=False))
        return model

    def recorded_data(self) -> Data:
        if self.program.data:
            return Data(self._from_file(self.program.data).select(slice(_STEPS * self.batch_size)), None)
        if self.of_script:
            return Data(first_batches(self.of_script.recorded_data().train, _STEPS, self.batch_size), None)
        model = self._load(None)
        return Data(_with_targets(model, _made_up_inputs(model)), None)

    def _from_file(self, path: Path) -> Examples:
        try:
            with np.load(path) as file:
                arrays = dict(file)
        except (ValueError, OSError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise WorkloadError(f"{path.name} is not an .npz file of plain arrays: {error}") from None
        x, y, weights = (_part(arrays, name) for name in ("x", "y", "sample_weight"))
        if x is None:
            raise WorkloadError(
                f"{path.name} has no array named x, but {', '.join(arrays) or 'none at all'}; save it with "
                "np.savez(file, x=x, y=y). Several inputs are x0, x1 and so on, or x.NAME"
            )
        if y is None and self.has_only_weights:
            raise WorkloadError(f"{path.name} has no array named y; save it with np.savez(file, x=x, y=y)")
        if not self.has_only_weights:
            model = self._load(None)
            _require_input(model, x, path)
        if y is None:
            return _with_targets(model, map_arrays(lambda each: each[: _STEPS * self.batch_size], x))
        return read_examples((x, y) if weights is None else (x, y, weights), path.name, None, "")

    def after_fit(self, model: Any) -> dict[str, Any]:
        """The predictions of the model as it was loaded."""
        write_state(model, vars(model)[_LOADED].state)
        if not hasattr(self, "_inputs"):
            self._inputs = first_batch(self.recorded_data().train, _STEPS * self.batch_size)
        outputs = leaves(model.predict(**self._inputs.arguments(0), verbose=0))
        return {f"the predictions{f' of output {at}' if at else ''}": each for at, each in enumerate(outputs)}


class _Weights:
    """Holds arrays on a model, where Keras would otherwise look through them."""

    def __init__(self, state: State) -> None:
        self.state = state


def _part(arrays: dict[str, Any], name: str) -> Any:
    """The array of that name, the list of NAME0, NAME1 and so on, or the dict of each NAME.KEY."""
    numbered = [arrays[f"{name}{at}"] for at in range(len(arrays) + 1) if f"{name}{at}" in arrays]
    keyed = {key.partition(".")[2]: each for key, each in arrays.items() if key.startswith(f"{name}.")}
    return arrays.get(name, numbered or keyed or None)


def _require_input(model: Any, x: Any, file: Path) -> None:
    try:
        model.predict_on_batch(
            with_text_tensors(read_examples((x, None), file.name, None, "").select(slice(2)).arrays)[0]
        )
    except Exception as error:
        names = ", ".join(f"{name} of shape {each.shape}" for name, each in named_arrays((x,)))
        reason = describe_exception(error, for_reading=True)
        raise WorkloadError(f"the model does not take the input in {file.name}, which is {names}: {reason}") from error


def _made_up_inputs(model: Any) -> Any:
    """Numbers from 0 to 1, or the integers 0 and 1, which any embedding takes."""
    random = np.random.RandomState(0)

    def made_up(tensor: Any) -> Any:
        dtype = str(getattr(tensor.dtype, "name", tensor.dtype))
        if dtype == "string":
            raise Skip("the model takes text, which distbench cannot make up; pass --data or --script")
        shape = [_STEPS * _BATCH_SIZE, *(each or _ANY_LENGTH for each in tensor.shape[1:])]
        return (random.random_sample(shape) if "float" in dtype else random.randint(2, size=shape)).astype(dtype)

    if not getattr(model, "inputs", None):
        raise Skip("the model does not say what input it takes; pass --data or --script")
    inputs = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    return map_arrays(made_up, inputs)


def _with_targets(model: Any, x: Any) -> Examples:
    """Makes up targets in the form that the model's loss takes: a class for each example, or a share of 1 for each."""
    random = np.random.RandomState(1)
    predictions = model.predict(x, verbose=0)
    losses = leaves(model.loss)

    def target(prediction: Any, loss: Any) -> Any:
        if "sparse" in str(getattr(loss, "name", getattr(loss, "__name__", loss))).lower():
            return random.randint(prediction.shape[-1], size=prediction.shape[:-1])
        if prediction.ndim < 2 or prediction.shape[-1] == 1:
            return random.randint(2, size=prediction.shape).astype("float32")
        return random.dirichlet(np.ones(prediction.shape[-1]), prediction.shape[:-1]).astype("float32")

    if isinstance(model.loss, dict) and isinstance(predictions, list):
        losses = [model.loss.get(name) for name in model.output_names]
    each_loss = iter(losses * len(leaves(predictions)))
    return read_examples(
        (x, map_arrays(lambda each: target(each, next(each_loss)), predictions)), "the model", None, ""
    )


def saved_model_workload(program: Program, script: Script | None) -> type[ProgramWorkload]:
    assert program.model
    made_up = (
        ()
        if program.data or script
        else (f"{program.model.name} on real data: its examples were made up. Pass --data.",)
    )
    attributes = {
        "program": program,
        "of_script": script_workload(script, max(len(script.recording.fits), 1))() if script else None,
        "has_only_weights": _has_only_weights(program),
        "strategies": list(program.strategies),
        "not_tested": made_up,
    }
    return type(program.name, (_SavedModel,), attributes)
