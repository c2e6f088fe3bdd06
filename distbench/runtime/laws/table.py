"""Says which class carries out each law."""

from typing import TYPE_CHECKING

from distbench.core.errors import Skip
from distbench.core.laws import Law
from distbench.runtime.laws import accumulation, by_batch, checkpoints, counting, execution, inputs
from distbench.runtime.laws.plain import PlainRun

if TYPE_CHECKING:
    from distbench.runtime.training.trainer import Trainer

RUNS: dict[str, type[PlainRun]] = {
    "": PlainRun,
    Law.RELOAD: checkpoints.Reload,
    Law.RESUME: checkpoints.Resume,
    Law.ACCUMULATE: accumulation.Accumulate,
    Law.GROUPED: execution.Grouped,
    Law.EAGER: execution.Eager,
    Law.BY_BATCH: by_batch.ByBatch,
    Law.DENSE: execution.DenseGradients,
    Law.DATASET: inputs.AsDataset,
    Law.PY_DATASET: inputs.AsPyDataset,
    Law.WEIGHTED: inputs.Weighted,
    Law.PADDED: inputs.Padded,
    Law.ONE_BATCH: inputs.OneBatch,
    Law.COUNTED: counting.Counted,
}


def reason_against(trainer: "Trainer", law: str) -> str:
    """Why the law does not apply to the workload, or "" if it does."""
    run = RUNS[law](trainer)
    if run.needs_fit and trainer.uses_custom_loop:
        return "it is a law of fit(), and the workload trains in a custom loop"
    try:
        run.require(trainer.build())
    except Skip as reason:
        return str(reason)
    return ""
