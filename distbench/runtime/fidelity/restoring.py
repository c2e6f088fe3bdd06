"""Saves a briefly trained model on one stack, and loads it, predicts and resumes on any stack."""

import pickle
import traceback
from pathlib import Path
from typing import Any

import keras
import numpy as np

from distbench.backends import keras_compat
from distbench.backends.arrays import leaves
from distbench.core.failures import Phase, describe_exception
from distbench.core.observations import Restored
from distbench.project.programs import WEIGHTS_SUFFIX
from distbench.runtime.fidelity.projections import Projector
from distbench.runtime.fidelity.twins import nudges
from distbench.runtime.laws import saving
from distbench.runtime.training.data import Data, first_batch
from distbench.runtime.training.drawing import PICKLE_PROTOCOL
from distbench.runtime.training.state import State, l2_norm, nudged, read_state, safe_ratio, trainable, write_state
from distbench.runtime.training.trainer import Trainer

# After a few steps, an optimizer's state differs enough from a new one's for its loss to show.
_STEPS = 3
_BATCH = "batch"


def save_model(trainer: Trainer, folder: Path, files: tuple[str, ...]) -> None:
    """Writes the model under each of these names that this Keras can save, and a batch to try it on."""
    model, size = trainer.build(), trainer.workload.batch_size
    batch = first_batch(trainer.data().train, size)
    (folder / _BATCH).write_bytes(pickle.dumps(batch, PICKLE_PROTOCOL))
    trainer.fit_briefly(model, Data(batch, None), _STEPS, own_callbacks=False)
    for name in files:
        try:
            (model.save_weights if name.endswith(WEIGHTS_SUFFIX) else model.save)(str(folder / name))
        except Exception:  # a model that cannot be saved leaves nothing that a later stack must load
            traceback.print_exc()
            (folder / name).unlink(missing_ok=True)


def restore_models(trainer: Trainer, folder: Path, files: tuple[str, ...]) -> tuple[Restored, ...]:
    found = []
    for name in (each for each in files if (folder / each).is_file()):
        try:
            found.append(_restore(trainer, folder / name, pickle.loads((folder / _BATCH).read_bytes())))
        except Exception as error:
            traceback.print_exc()
            found.append(Restored(name, describe_exception(error, for_reading=True).replace(f"{folder}/", "")))
    return tuple(found)


def _restore(trainer: Trainer, path: Path, batch: Any) -> Restored:
    model = trainer.build()
    trainer.heartbeat.enter(Phase.RESTORING)
    if path.name.endswith(WEIGHTS_SUFFIX):
        if keras_compat.optimizers(model) == [model.optimizer]:
            keras_compat.build_optimizer(model.optimizer, model.trainable_weights)
        model.load_weights(str(path))
    else:
        model = keras.models.load_model(str(path), custom_objects=saving.own_objects(model))
    weights = read_state(model, optimizer=False)
    project = Projector(trainable(weights))
    with trainer.neutralised():
        outputs = dict(enumerate(map(np.asarray, leaves(model.predict(**batch.arguments(0), verbose=0)))))
    predictions = tuple(Projector(outputs)(outputs).tolist())
    # A legacy .h5 file is not promised to hold the optimizer's state, and a model may have been saved uncompiled.
    if (path.suffix == ".h5" and not path.name.endswith(WEIGHTS_SUFFIX)) or not keras_compat.is_compiled(model):
        return Restored(path.name, "", tuple(project(weights).tolist()), predictions)

    def step_from(state: State) -> tuple[Any, float]:
        write_state(model, state)
        with trainer.neutralised():
            history = model.fit(**batch.arguments(0), verbose=0).history
        return project(read_state(model, optimizer=False), state), float(np.mean(history.get("loss", [0.0])[0]))

    keras_compat.build_optimizer(model.optimizer, model.trainable_weights)
    start = read_state(model)
    update, loss = step_from(start)
    twins = (step_from(nudged(start, each))[0] for each in nudges(trainer.rounding))
    noise = max(safe_ratio(l2_norm(each - update), l2_norm(update)) for each in twins)
    noise = np.inf if trainer.neutraliser.random_left else noise
    return Restored(path.name, "", tuple(project(weights).tolist()), predictions, tuple(update.tolist()), loss, noise)
