"""Writes the script: the workload's own code, a strategy, and the one check that shows its finding."""

import re
import sys
from pathlib import Path

import jinja2

from distbench.judge import thresholds as t
from distbench.judge.findings import Finding, Verdict
from distbench.judge.quality import accuracy_names
from distbench.records.schema import Record
from distbench.repro.slicing import Slice
from distbench.strategies import (
    CENTRAL_STORAGE,
    MIRRORED,
    MULTIWORKER,
    ONE_DEVICE,
    TPU,
    TPU_VARIABLE,
    XLA,
    XLA_GRAD,
    Strategy,
    parse_strategy,
)
from distbench.train.protocol import SETUP_SECONDS

_HERE = Path(__file__).parent

# What the templates define at the top level. The workload's code must not take these.
RESERVED = frozenset(
    re.findall(
        r"\w+",
        """STRATEGY ONE_DEVICE batched build train evaluate with_weights_of finish show run watch figures not_finite
        movement model expected observed name wrong lost gap length trained one other apart weight variable first others
        is_worse last_step stepped normalize module cpu resolver said""",
    )
)

_OPERATIONS = {
    "nccl": "NcclAllReduce",
    "hierarchical": "HierarchicalCopyAllReduce",
    "reduce-to-one": "ReductionToOneDevice",
}
_POLICIES = {"bf16": "mixed_bfloat16", "fp16": "mixed_float16"}

# A script has no twins. It allows a tenth of what was measured, within these bounds.
_TOLERANCES = (1e-3, 0.05)


def render(record: Record, finding: Finding, code: Slice, *, real_data: bool) -> str:
    strategy, check = parse_strategy(record.strategy), _check(finding)
    reference = record.exact.reference if record.exact else None
    own_loop = "def loop_step(" in code.code
    compares = check in ("wrong figures", "wrong updates")
    phase = record.failure.phase if record.failure else ""
    reported = reference.run.epochs[-1].figures if reference else {}
    accuracies = accuracy_names(reference.run.on_one_device) if reference else []
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE), undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    title = f"{record.case} with Keras {record.stack.keras} and TensorFlow {record.stack.tensorflow}: {finding.kind}."
    text = environment.get_template("script.py.jinja").render(
        title=title,
        imports=_imports(code, strategy, check, keras_2="tf-keras" in record.stack.packages),
        code=code.code,
        name=code.name,
        borrowed=code.borrowed,
        real_data=real_data,
        check=check,
        workers=strategy.workers,
        devices=_devices(strategy, record),
        strategy=_strategy(strategy, record),
        is_reference=strategy.is_reference,
        policy=_POLICIES.get(strategy.precision),
        jit_compile=strategy.xla == XLA and not strategy.loop if strategy.xla else None,
        loops=own_loop or strategy.loop,
        standard_loop=strategy.loop and not own_loop,
        compiled_passes=strategy.xla in (XLA, XLA_GRAD),
        neutralised=reference.neutralised if reference and compares else (),
        validates=any(name.startswith("val_") for name in reported),
        endless=reference.test_examples if reference and "steps_per_epoch" in code.code else 0,
        evaluates=check in ("worse model", "wrong evaluation")
        or phase == "evaluate"
        or (check == "not a number" and not finding.pattern),
        phase=phase,
        step=finding.step if finding.kind == "wrong updates" else None,
        tolerance=f"{min(max(finding.size / 10, _TOLERANCES[0]), _TOLERANCES[1]):.1g}",
        accuracy=repr(accuracies[0]) if accuracies else None,
        accuracy_drop=t.ACCURACY_DROP,
        outputs=sorted(finding.figures),
        setup_seconds=f"{SETUP_SECONDS:.0f}",
        stall_seconds=f'getattr({code.name}, "stall_timeout", 60)',
    )
    return text.rstrip() + "\n"


def _check(finding: Finding) -> str:
    """The name of a template in checks/."""
    if finding.kind == "wrong figures" and not finding.pattern:
        return "wrong evaluation"
    return "wrong updates" if finding.verdict is Verdict.DRIFTED and finding.kind != "replicas apart" else finding.kind


def _imports(code: Slice, strategy: Strategy, check: str, *, keras_2: bool) -> str:
    modules = ["contextlib", "os", "sys", "traceback"]
    modules += ["json", "socket", "subprocess"] * (strategy.workers > 1)
    modules += ["faulthandler", "threading", "time"] * (check == "hung")
    lines = {*(f"import {name}" for name in modules), "import keras", "import numpy as np", "import tensorflow as tf"}
    ordered = sorted({*lines, *code.imports}, key=lambda line: ("__future__" not in line, line[0] == "f", line))
    standard = [line for line in ordered if line.split()[1].partition(".")[0] in sys.stdlib_module_names]
    backend = ['os.environ["KERAS_BACKEND"] = "tensorflow"']
    if keras_2:
        backend = ['os.environ["TF_USE_LEGACY_KERAS"] = "1"', 'sys.modules["keras"] = __import__("tf_keras")']
    return "\n".join([*standard, "", *backend, *(line for line in ordered if line not in standard)])


def _devices(strategy: Strategy, record: Record) -> list[str]:
    if strategy.kind == TPU:
        return [
            f'resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=os.environ["{TPU_VARIABLE}"])',
            "tf.config.experimental_connect_to_cluster(resolver)",
            "tf.tpu.experimental.initialize_tpu_system(resolver)",
        ]
    if record.devices and record.devices.kind == "GPU":
        own = 'json.loads(os.environ["TF_CONFIG"])["task"]["index"]'
        return [f'tf.config.set_visible_devices(tf.config.list_physical_devices("GPU")[{own}], "GPU")'] * (
            strategy.workers > 1
        )
    lines = ['tf.config.set_visible_devices([], "GPU")']
    if strategy.kind != MULTIWORKER and (count := strategy.first_device + strategy.replicas) > 1:
        lines.append('cpu = tf.config.list_physical_devices("CPU")[0]')
        lines.append(
            f"tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * {count})"
        )
    return lines


def _strategy(strategy: Strategy, record: Record) -> str:
    kind = "GPU" if record.devices and record.devices.kind == "GPU" else "CPU"
    names = f'[f"{kind}:{{index}}" for index in range({strategy.replicas})]'
    if strategy.kind == MIRRORED:
        operation = f", tf.distribute.{_OPERATIONS[strategy.communication]}()" if strategy.communication else ""
        return f"tf.distribute.MirroredStrategy({names}{operation})"
    if strategy.kind == MULTIWORKER:
        way = f"tf.distribute.experimental.CommunicationImplementation.{strategy.communication.upper()}"
        options = f"communication_options=tf.distribute.experimental.CommunicationOptions(implementation={way})"
        return f"tf.distribute.MultiWorkerMirroredStrategy({options * bool(strategy.communication)})"
    return {
        CENTRAL_STORAGE: f'tf.distribute.experimental.CentralStorageStrategy({names}, "CPU:0")',
        ONE_DEVICE: f'tf.distribute.OneDeviceStrategy("{kind}:{strategy.first_device}")',
        TPU: "tf.distribute.TPUStrategy(resolver)",
    }.get(strategy.kind, "tf.distribute.get_strategy()")
