"""Hands values from one job to later ones, through the host's private scratch folder."""

import os
import pickle
from pathlib import Path
from typing import Any


def save(path: Path, value: object) -> None:
    """Pickles a value for later jobs. A reader never sees a partly written file."""
    partial = path.with_suffix(f".{os.getpid()}")  # several workers may save to the same path
    with partial.open("wb") as stream:
        pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
    partial.replace(path)


def load(path: Path) -> Any:
    with path.open("rb") as stream:
        return pickle.load(stream)
