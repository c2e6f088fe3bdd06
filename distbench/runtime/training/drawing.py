"""Reads a workload's data for another stack to train on, and finds out whether it was drawn at random."""

import hashlib
import pickle
import random
from pathlib import Path

import numpy as np

from distbench.backends import active_framework
from distbench.backends.arrays import digest, leaves, map_arrays
from distbench.backends.framework import SHUFFLE
from distbench.backends.seeding import seed_everything
from distbench.runtime.loading import load_workloads
from distbench.runtime.tasks import OTHER_SEEDS, SEED, DrawnData
from distbench.runtime.training.data import Data, read_data
from distbench.runtime.training.program_workload import ProgramWorkload
from distbench.runtime.training.trainer import Trainer

# With a later protocol, NumPy 1 cannot load the arrays of NumPy 2.
PICKLE_PROTOCOL = 4


def draw_data(trainer: Trainer, path: Path) -> DrawnData:
    """Writes the trainer's data to `path`, and reads the workload's input once more to see how it comes about."""
    data = trainer.unshuffled_data
    path.write_bytes(pickle.dumps(data, PICKLE_PROTOCOL))
    with active_framework().watching_draws() as draws:
        again = _read_again(trainer)
    next_numbers = random.random(), float(np.random.random_sample())
    # A shuffle of all the examples shows in their digest in any order, but not a shuffle of which only a part is read.
    is_partial = bool(trainer.job.program) or any(each.endless for each in data.inputs)
    is_random = bool(draws if is_partial else draws - {SHUFFLE}) or _digest(again) != _digest(data)
    return DrawnData(_digest(data), _digest_in_any_order(data), is_random, next_numbers)


def _read_again(trainer: Trainer) -> Data:
    if isinstance(trainer.workload, ProgramWorkload):
        return trainer.workload.data_drawn_again(OTHER_SEEDS[0])
    seed_everything(SEED)
    workload = load_workloads(trainer.job.file)[trainer.job.workload]()
    seed_everything(SEED)
    return read_data(workload)


def _digest(data: Data) -> str:
    return digest([each.chunks for each in data.inputs])


def _digest_in_any_order(data: Data) -> str:
    chunks = [chunk for each in data.inputs for chunk in each.chunks]
    examples = (
        digest(map_arrays(lambda array: array[at : at + 1], chunk))  # noqa: B023
        for chunk in chunks
        for at in range(len(leaves(chunk)[0]))
    )
    return hashlib.sha256("".join(sorted(examples)).encode()).hexdigest()
