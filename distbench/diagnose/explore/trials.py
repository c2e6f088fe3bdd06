"""Measures combinations of features with the ordinary engine, and remembers the results."""

from collections.abc import Sequence
from pathlib import Path

from distbench.backends import BACKENDS
from distbench.core.errors import StackError
from distbench.core.schema import Record
from distbench.diagnose.explore.drawing import strategy_name
from distbench.diagnose.explore.features import Combination, of_workload
from distbench.diagnose.explore.outcomes import Exploration
from distbench.diagnose.explore.workload_text import workload_text
from distbench.judge.backends import keras_stack
from distbench.judge.verdict import judge
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.server import StackServer
from distbench.measure.server_pool import ServerPool
from distbench.project.cases import Case
from distbench.system.digests import text_digest

_NAME = "Candidate"


class Trials:
    def __init__(self, servers: ServerPool, scratch: Path, exploration: Exploration) -> None:
        self._servers, self._scratch, self._exploration = servers, scratch, exploration
        self._server = servers.get(exploration.stack)
        self._records: dict[Combination, Record] = {}

    def measure(self, cases: Sequence[Combination]) -> list[Record]:
        """Measures cases that differ only in their strategy and law, and so share a reference."""
        records = self._measure_on(self._server, cases)
        self._records |= dict(zip(cases, records, strict=True))
        return records

    def record(self, case: Combination, *, afresh: bool = False) -> Record:
        """The record of one case. It is measured only if it has not been before, or with `afresh`."""
        if afresh or case not in self._records:
            self.measure([case])
            self._exploration.shrinking_cases += 1
        return self._records[case]

    def trains_on_other_backend(self, case: Combination) -> bool:
        """Whether the same release of Keras trains the case on another backend, as far as that can be installed."""
        for backend in (each for each in BACKENDS if each is not self._server.installed.backend):
            try:
                server = self._servers.get(keras_stack(self._server.info.keras, backend.name))
            except StackError:
                continue
            [record] = self._measure_on(server, [case])
            self._exploration.shrinking_cases += 1
            if judge(record).trained:
                return True
        return False

    def _measure_on(self, server: StackServer, cases: Sequence[Combination]) -> list[Record]:
        text = workload_text(of_workload(cases[0]), _NAME, scratch=self._scratch)
        version = text_digest([text])
        file = self._scratch / f"candidate_{version}.py"
        file.write_text(text)
        work = [(server, Case(file, _NAME, strategy_name(each), version, has_parts=False)) for each in cases]
        found = {case.strategy: record for _, case, record in measure_fidelity(work)}
        return [found[strategy_name(each)] for each in cases]
