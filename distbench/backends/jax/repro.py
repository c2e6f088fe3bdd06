"""What `distbench repro` and `distbench doctor` build their standalone scripts from, on JAX."""

from pathlib import Path

from distbench.backends.base import ReproTemplates

_HERE = Path(__file__).parent

TEMPLATES = ReproTemplates(_HERE / "templates", frozenset(), ("import jax",))
DOCTOR_SCRIPT = _HERE / "standalone" / "doctor.py"
