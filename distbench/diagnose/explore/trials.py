"""Measures combinations of features with the ordinary engine, and remembers the results."""

from collections.abc import Sequence
from pathlib import Path

from distbench.core.schema import Record
from distbench.diagnose.explore.drawing import strategy_name
from distbench.diagnose.explore.features import Combination, of_workload
from distbench.diagnose.explore.outcomes import Exploration
from distbench.diagnose.explore.workload_text import workload_text
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.server import StackServer
from distbench.project.cases import Case
from distbench.system.digests import text_digest

_NAME = "Candidate"


class Trials:
    def __init__(self, server: StackServer, scratch: Path, exploration: Exploration) -> None:
        self._server, self._scratch, self._exploration = server, scratch, exploration
        self._records: dict[Combination, Record] = {}

    def measure(self, cases: Sequence[Combination]) -> list[Record]:
        """Measures cases that differ only in their strategy and law, and so share a reference."""
        text = workload_text(of_workload(cases[0]), _NAME, scratch=self._scratch)
        version = text_digest([text])
        file = self._scratch / f"candidate_{version}.py"
        file.write_text(text)
        work = [(self._server, Case(file, _NAME, strategy_name(each), version, has_parts=False)) for each in cases]
        found = {case.strategy: record for _, case, record in measure_fidelity(work)}
        self._records |= {each: found[strategy_name(each)] for each in cases}
        return [self._records[each] for each in cases]

    def record(self, case: Combination, *, afresh: bool = False) -> Record:
        """The record of one case. It is measured only if it has not been before, or with `afresh`."""
        if afresh or case not in self._records:
            self.measure([case])
            self._exploration.shrinking_cases += 1
        return self._records[case]
