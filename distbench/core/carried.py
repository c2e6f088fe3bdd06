"""The results that a stack takes over from others, as they are stored."""

from dataclasses import dataclass, replace

from distbench.core.schema import Carried, Commit, Record
from distbench.core.stack_names import KERAS


@dataclass(frozen=True, slots=True)
class CarriedResult:
    """Points to the stored record of one case on the stack `source`."""

    workload: str
    strategy: str
    version: str
    source: str
    repeated: bool
    """Whether code that the case executes differs from that of `source`, but a look found the same training."""


@dataclass(frozen=True, slots=True)
class CarriedResults:
    """Some cases' results on one stack, which differs from their sources only in Keras."""

    stack: str
    keras: str
    commit: Commit | None
    carried_at: str
    results: tuple[CarriedResult, ...]

    def record(self, result: CarriedResult, source: Record) -> Record:
        """The record that a result stands for. Other code may have another speed, so a repeated one has no timing."""
        packages = source.stack.packages | {KERAS: self.keras}
        stack = replace(source.stack, name=self.stack, keras=self.keras, keras_commit=self.commit, packages=packages)
        first = source.carried or Carried(source.stack.name, repeated=False)
        record = replace(source, stack=stack, carried=Carried(first.measured_on, first.repeated or result.repeated))
        return replace(record, timing=None, reference_timing=None, executed="") if result.repeated else record
