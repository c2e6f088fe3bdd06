"""Writes the script: the workload's own code, a strategy, and the one check that shows its finding."""

import ast
import re
import sys
from typing import Any

import jinja2

from distbench.backends import backend_of
from distbench.backends.base import Backend
from distbench.core.errors import DistbenchError
from distbench.core.failures import Phase
from distbench.core.findings import Finding, Kind, Verdict, magnitude
from distbench.core.laws import GROUPED_STEPS, Law
from distbench.core.schema import Record
from distbench.core.stack_names import TF_KERAS, has_own_keras_2, parse_pins
from distbench.core.strategies import (
    PARAMETER_SERVER,
    PRECISION_POLICIES,
    SINGLE,
    XLA,
    XLA_GRAD,
    parse_strategy,
)
from distbench.diagnose.repro.slicing import Slice
from distbench.judge import thresholds as t
from distbench.judge.between_steps import UNSEEDED
from distbench.judge.quality import accuracy_names
from distbench.project.statements import DEFINITIONS
from distbench.runtime.protocol import SETUP_SECONDS
from distbench.system.paths import PACKAGE

_SHARED_TEMPLATES = PACKAGE / "backends" / "templates"

# The standard modules that the templates may use. A script imports those that it does use.
_MODULES = (
    *("collections", "contextlib", "faulthandler", "functools", "importlib.util", "inspect", "itertools", "json", "os"),
    *("re", "socket", "subprocess", "sys", "tempfile", "threading", "time", "traceback"),
)

# The names that the shared templates define at the top level, besides those that each backend lists.
_SHARED_NAMES = """
    WORKLOAD FIRST_EPOCH FOLDER OWN_OBJECTS Batches GoOn Stop Stopped arguments calls changed dense evaluate_by_law fit
    later_input listed load map_arrays pairs restored running_figures saved scope_of state_of test_by_batch
    after allowed before count epochs every is_exact options place size stage steps
"""

# Under these laws, Keras's steps are not those of the plain run, so a script compares whole trainings.
_OTHER_STEPS = (Law.ACCUMULATE, Law.GROUPED)

# Each check is named after a kind of finding, except these: one for figures that only evaluate() gets wrong, one
# for a crash or a hang in the training that runs as a user's program would, and one for the law `counted`.
_WRONG_EVALUATION, _UNAIDED_FIT, _WRONG_COUNTS = "wrong evaluation", "unaided fit", "wrong counts"
_OWN_CHECKS = (Kind.REPLICAS_APART, Kind.NOT_SHARDED, Kind.STATE_LOST)

WITHOUT_SCRIPT = (Kind.LEAK, Kind.WRONG_INPUT, Kind.NOT_RESTORED)
"""The kinds of finding for which there is no check."""

# A script trains no twins from which to learn the normal noise. Its tolerance is a tenth of the measured error,
# clamped to these bounds.
_TOLERANCE_BOUNDS = (1e-3, 0.05)


class NoScript(DistbenchError):
    """The case has no such finding, or no script can be written for it."""


def reserved_names(backend: Backend) -> frozenset[str]:
    """The names that a workload's code must not define at the top level of a script."""
    return backend.repro.reserved_names | set(_SHARED_NAMES.split())


def render(record: Record, finding: Finding, code: Slice, *, real_data: bool) -> str:
    """The text of the script for a finding. With `real_data`, it loads Fashion-MNIST from a file beside it.

    If the workload has parts, the script trains those of the record.
    """
    phase = record.failure.phase if record.failure else ""
    strategy = parse_strategy(record.strategy)
    law = Law(strategy.law) if strategy.law else None
    check = _WRONG_COUNTS if finding.kind is Kind.NOT_EQUAL and law is Law.COUNTED else _check_name(finding, phase)
    backend = backend_of(record.stack.name)
    on_gpus = record.devices.kind == "GPU" if record.devices else strategy.device == "gpu"
    indices = range(strategy.first_device, strategy.first_device + strategy.replicas)
    devices = [f"{'GPU' if on_gpus else 'CPU'}:{index}" for index in indices]
    reference = record.exact.reference if record.exact else None
    own_loop = "def loop_step(" in code.code
    has_tf_keras = TF_KERAS in parse_pins(record.stack.name)
    keras_2 = has_tf_keras or has_own_keras_2(record.stack.name)
    if strategy.kind == PARAMETER_SERVER and keras_2 and not (own_loop or strategy.loop):
        raise NoScript(
            f"there is no script for {record.case} on Keras 2, whose fit() needs a DatasetCreator that keeps the "
            f"workers in step; try {record.case}+loop"
        )
    compares = check in (Kind.WRONG_FIGURES, Kind.WRONG_UPDATES)
    reported = reference.run.epochs[-1].figures if reference else {}
    accuracies = accuracy_names(reference.run.on_one_device) if reference else []
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([backend.repro.folder, _SHARED_TEMPLATES]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    versions = f"Keras {record.stack.keras} and {backend.title} {record.stack.framework}"
    values: dict[str, Any] = dict(
        backend.repro.values,
        title=f"{record.case} with {versions}: {finding.kind}.",
        name=code.name,
        borrowed=code.from_distbench,
        real_data=real_data,
        check=check,
        law=law,
        grouped_steps=GROUPED_STEPS,
        # Under `dense` it is the plain run that takes the unusual path, and so is at fault.
        sides=("STRATEGY", "ONE_DEVICE") if law is Law.DENSE else ("ONE_DEVICE", "STRATEGY"),
        in_reference="with dense gradients" if law is Law.DENSE else "in the plain run" if law else "on one device",
        parts=list(record.parts) if record.parts or "chosen_parts" in code.code else None,
        keeps_state=_sets_attributes(code, "data"),
        has_own_step="def train_step(" in code.code,
        has_callbacks="def callbacks(" in code.code,
        definitions=_savable_definitions(code),
        keras_2=keras_2,
        test_examples=reference.test_examples if reference else 0,
        workers=strategy.workers,
        devices=backend.device_set_up_code(strategy, on_gpus=on_gpus),
        strategy=backend.strategy_code(strategy, devices),
        on_gpus=on_gpus,
        parsed_strategy=strategy,
        packages=record.stack.packages,
        pattern=finding.pattern,
        unaided=finding.pattern == UNSEEDED or check == _UNAIDED_FIT,
        is_reference=strategy.is_reference,
        has_strategy=strategy.kind != SINGLE,
        policy=PRECISION_POLICIES.get(strategy.precision),
        jit_compile=strategy.xla == XLA and not strategy.loop if strategy.xla else None,
        loops=own_loop or strategy.loop,
        standard_loop=strategy.loop and not own_loop,
        compiled_passes=strategy.xla in (XLA, XLA_GRAD),
        neutralised=reference.neutralised if reference and compares else (),
        validates=any(name.startswith("val_") for name in reported),
        endless=reference.test_examples if reference and "steps_per_epoch" in code.code else 0,
        evaluates=check in (Kind.WORSE_MODEL, _WRONG_EVALUATION)
        or phase == Phase.EVALUATE
        or (check == Kind.NOT_A_NUMBER and not finding.pattern),
        phase=phase,
        step=finding.step if finding.kind is Kind.WRONG_UPDATES and law not in _OTHER_STEPS else None,
        tolerance=f"{_tolerance(record, finding):.1g}",
        accuracy=repr(accuracies[0]) if accuracies else None,
        accuracy_drop=t.ACCURACY_DROP,
        outputs=sorted(finding.figures),
        setup_seconds=f"{SETUP_SECONDS:.0f}",
        stall_seconds='getattr(WORKLOAD, "stall_timeout", 60)',
    )
    template = environment.get_template("script.py.jinja")
    frame = template.render(values, imports="", code="")
    imports = _imports(backend, code, frame, has_tf_keras=has_tf_keras)
    return template.render(values, imports=imports, code=code.code).rstrip() + "\n"


def _sets_attributes(code: Slice, method: str) -> bool:
    """Whether a method of this name assigns to an attribute."""
    methods = (each for each in ast.walk(ast.parse(code.code)) if isinstance(each, ast.FunctionDef))
    nodes = (node for each in methods if each.name == method for node in ast.walk(each))
    return any(isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store) for each in nodes)


def _savable_definitions(code: Slice) -> list[str]:
    """The classes and functions that a saved model may refer to."""
    return [each.name for each in ast.parse(code.code).body if isinstance(each, DEFINITIONS) and each.name != code.name]


def _tolerance(record: Record, finding: Finding) -> float:
    """Replicas share each gradient, so no chaos parts them, and their tolerance may lie below the usual bound."""
    lowest, highest = _TOLERANCE_BOUNDS
    error = finding.size
    if finding.kind is Kind.WRONG_UPDATES and record.exact and record.exact.steps:
        # The finding's size may be that of an optimizer's slot, while a script compares only the weights.
        error = min(error, max(magnitude(step.overall.gap) for step in record.exact.steps))
    return min(max(error / 10, t.REPLICA_SPREAD if finding.kind is Kind.REPLICAS_APART else lowest), highest)


def _check_name(finding: Finding, phase: str) -> str:
    """The name of the template in checks/ that shows this finding."""
    if finding.kind is Kind.WRONG_FIGURES and not finding.pattern:
        return _WRONG_EVALUATION
    if finding.kind in (Kind.CRASHED, Kind.HUNG) and phase == Phase.UNAIDED_FIT:
        return _UNAIDED_FIT
    has_own_check = finding.verdict is not Verdict.DRIFTED or finding.kind in _OWN_CHECKS
    return finding.kind if has_own_check else Kind.WRONG_UPDATES


def _imports(backend: Backend, code: Slice, frame: str, *, has_tf_keras: bool) -> str:
    """The script's imports: the standard library, then the code that selects Keras's backend, then the rest.

    `frame` is the script without its imports and the workload's code.
    """
    modules = [name for name in _MODULES if re.search(rf"(?<![\w.]){re.escape(name)}\.\w", frame)]
    lines = {*(f"import {name}" for name in modules), "import keras", "import numpy as np", *backend.repro.imports}
    ordered = sorted({*lines, *code.imports}, key=lambda line: ("__future__" not in line, line[0] == "f", line))
    standard = [line for line in ordered if line.split()[1].partition(".")[0] in sys.stdlib_module_names]
    set_up = backend.keras_set_up_code(keras_2=has_tf_keras)
    return "\n".join([*standard, "", *set_up, *(line for line in ordered if line not in standard)])
