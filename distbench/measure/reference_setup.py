"""The ways in which a workload's reference can be trained, and the one that each law needs."""

from dataclasses import dataclass, replace

from distbench.core.laws import CHECKPOINT_LAWS, GROUPED_STEPS, Law
from distbench.core.schema import Reference

# Under these laws a random layer draws other numbers by design: its seed is not saved, or its input has another shape.
_DRAWING_OTHER_NUMBERS = (*CHECKPOINT_LAWS, Law.ACCUMULATE, Law.PADDED)


@dataclass(frozen=True)
class ReferenceSetup:
    """One way of training a workload's reference. The fields mean what those of a `Job` do."""

    strategy: str
    batch_parts: int = 1
    rounding: float = 0.0
    for_other_stacks: bool = False
    batch_statistics: bool = False
    least_epochs: int = 1
    stride: int = 1

    def for_law(self, law: Law, plain: Reference, *, sees_whole_batches: bool) -> "ReferenceSetup":
        """The setup of a law's reference, given the plain one. Where the two are equal, they share its training."""
        switches_draws_off = law in _DRAWING_OTHER_NUMBERS and "random draws" in plain.left_on
        switched_off = plain.left_on if switches_draws_off else plain.neutralised
        return replace(
            self,
            for_other_stacks=switches_draws_off,
            batch_statistics=sees_whole_batches and "BatchNormalization" in switched_off,
            least_epochs=2 if law in CHECKPOINT_LAWS and len(plain.run.epochs) == 1 else 1,
            stride=GROUPED_STEPS if law is Law.GROUPED else 1,
        )
