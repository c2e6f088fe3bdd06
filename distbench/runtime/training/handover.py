"""Hands values from one job to later ones, through the host's private scratch folder."""

import os
import pickle
from pathlib import Path
from typing import Any


def save(path: Path, value: object) -> None:
    """Hand a value to later jobs, through the host's private scratch folder."""
    partial = path.with_suffix(f".{os.getpid()}")  # several workers may save the same
    with partial.open("wb") as stream:
        pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
    partial.replace(path)


def load(path: Path) -> Any:
    with path.open("rb") as stream:
        return pickle.load(stream)
