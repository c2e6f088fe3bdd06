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
from distbench.runtime.protocol import Job
from distbench.runtime.tasks import TrainWithoutReference
from distbench.system.digests import text_digest
from distbench.system.scratch import scratch_folder
from distbench.system.sharing import shared_turn

_NAME = "Candidate"


class Trials:
    def __init__(self, servers: ServerPool, scratch: Path, exploration: Exploration) -> None:
        self._servers, self._scratch, self._exploration = servers, scratch, exploration
        self._server = servers.get(exploration.stack)
        self._records: dict[Combination, Record] = {}
        self._crashes: dict[Combination, bool] = {}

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

    def crashes(self, case: Combination) -> bool:
        """Whether a case without a law fails in one fit() and evaluate(). That costs far less than its record."""
        if case not in self._crashes:
            with scratch_folder() as folder, shared_turn():
                (folder / "job").mkdir()
                job = Job(TrainWithoutReference(), self._write(case), _NAME, strategy_name(case), folder / "job")
                self._crashes[case] = self._server.run(job).failure is not None
            self._exploration.shrinking_cases += 1
        return self._crashes[case]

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
        file = self._write(cases[0])
        work = [(server, Case(file, _NAME, strategy_name(each), file.stem, has_parts=False)) for each in cases]
        found = {case.strategy: record for _, case, record in measure_fidelity(work)}
        return [found[strategy_name(each)] for each in cases]

    def _write(self, case: Combination) -> Path:
        text = workload_text(of_workload(case), _NAME, scratch=self._scratch)
        file = self._scratch / f"candidate_{text_digest([text])}.py"
        file.write_text(text)
        return file
