"""What `distbench repro` and `distbench doctor` build their standalone scripts from, on JAX."""

from pathlib import Path

from distbench.backends.base import ReproTemplates
from distbench.backends.jax import strategy_code

_HERE = Path(__file__).parent

# The names that the templates and `strategy_code` define at the top level. See `ReproTemplates.reserved_names`.
_TEMPLATE_NAMES = """
    STRATEGY ONE_DEVICE Batches batched use build train evaluate with_weights_of finish show run watch figures
    not_finite movement model expected observed name wrong lost gap length trained one other apart is_worse last_step
    stepped said worker addresses xla own_host no_detection layout mesh layout_map copies_of misplaced
    distribution switch own_device join
"""

TEMPLATES = ReproTemplates(
    _HERE / "templates", frozenset(_TEMPLATE_NAMES.split()), ("import jax",), {"strategy_code": strategy_code}
)
DOCTOR_SCRIPT = _HERE / "standalone" / "doctor.py"
