"""What other machines have measured into the same results folder."""

from distbench.core.bisections import Bisection
from distbench.core.failures import FailureKind
from distbench.project.cases import Case
from distbench.store.hardware import hardware_of
from distbench.store.store import Store, machines


class OtherMachines:
    """The records of every machine but that of `own`, from the time `since` on."""

    def __init__(self, own: Store, since: str = "") -> None:
        results = own.folder.parents[1]
        self._stores = [Store(results, name) for name in machines(results) if name != own.machine]
        self._own, self._since = own, since

    def have_measured(self, case: Case, stack: str) -> bool:
        """Whether any has a record of the case. A skipped case counts only from a machine with the same GPUs."""
        for store in self._stores:
            if (record := store.record_of(case, stack)) and record.measured_at >= self._since:
                is_skipped = record.failure and record.failure.kind == FailureKind.SKIPPED
                if not is_skipped or _gpus(store) == _gpus(self._own):
                    return True
        return False

    def bisections(self) -> list[Bisection]:
        return [each for store in self._stores for each in store.bisections() if each.measured_at >= self._since]


def _gpus(store: Store) -> tuple[str, ...]:
    hardware = hardware_of(store.folder.parent)
    return hardware.gpus if hardware else ()
