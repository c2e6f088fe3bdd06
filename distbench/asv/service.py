"""A service in the asv process that answers the requests of a workload's track methods.

It measures and stores cases with the same code as `distbench run`.
"""

import atexit
import contextlib
import functools
import json
import math
import os
import tempfile
import threading
from multiprocessing.connection import Listener
from pathlib import Path
from typing import Any

from asv.commands import make_argparser
from asv.console import log
from asv.util import UserError

from distbench.asv.methods import SERVICE_VARIABLE
from distbench.asv.migration import migrate
from distbench.asv.project import machine_facts
from distbench.asv.series import series
from distbench.core.schema import Record
from distbench.core.tiers import TIER_VARIABLE, Tier
from distbench.judge.verdict import judge
from distbench.measure.carrying.carrier import Carrier
from distbench.measure.server import StackServer, new_log
from distbench.measure.timing import CaseOnStack, lacks_reference_timing, lacks_timing, with_timings
from distbench.measure.workload_jobs import WorkloadJobs
from distbench.project.cases import Case
from distbench.project.suite import Suite
from distbench.project.versions import code_version, workload_version
from distbench.stacks.finder import Finder
from distbench.stacks.install import Installed, cache_in_use, install
from distbench.store.hardware import claim
from distbench.store.store import Store
from distbench.system.machine import hardware


def serve_stack(conf: Any, installed: Installed) -> dict[str, str]:
    """Points the service at a stack, starting it if needed, and returns the environment variable with its address."""
    _allowed_tier()  # refuses an invalid tier before any benchmark runs
    service = _service(Path(conf.results_dir).resolve(), Path(conf.benchmark_dir).resolve())
    service.switch_to(installed)
    return {SERVICE_VARIABLE: service.address}


def _allowed_tier() -> Tier:
    """The largest tier that this asv run may measure, as set in the environment."""
    name = os.environ.get(TIER_VARIABLE) or Tier.QUICK
    if name not in list(Tier):
        raise UserError(f"{TIER_VARIABLE} must be one of {', '.join(Tier)}, not {name!r}")
    return Tier(name)


class _Service:
    """Listens on a Unix socket in a background thread, and measures each requested case that is not stored yet."""

    def __init__(self, store: Store, suite: Suite) -> None:
        self._suite = suite
        self._store = store
        self._log = new_log()
        self._server: StackServer | None = None
        self._jobs: tuple[tuple[Path, str], WorkloadJobs] | None = None
        resources = contextlib.ExitStack()
        atexit.register(resources.close)
        resources.enter_context(cache_in_use())
        self._carrier = resources.enter_context(Carrier(store, self._install, self._server_of))
        self.address = f"{resources.enter_context(tempfile.TemporaryDirectory(prefix='distbench-'))}/socket"
        self._listener = resources.enter_context(Listener(self.address))
        threading.Thread(target=self._serve, daemon=True).start()
        log.info(f"The framework's output goes to {self._log}")

    def switch_to(self, installed: Installed) -> None:
        if self._server and self._server.installed == installed:
            return
        self._close()
        self._server = StackServer(installed, self._log)

    def _install(self, name: str) -> Installed:
        """Installs a neighbouring release, whose source is compared with that of the current one."""
        finder = Finder()
        stack = finder.find(name)
        return install(stack, finder.lock(stack), self._suite.requires(), log.info)

    def _server_of(self, name: str) -> StackServer:
        """Results are only ever carried to the stack that asv has selected."""
        assert self._server and self._server.installed.stack.name == name
        return self._server

    def _close(self) -> None:
        if self._server:
            self._server.close()
        self._end_workload()

    def _end_workload(self) -> None:
        if self._jobs:
            self._jobs[1].close()
        self._jobs = None

    def _measure(self, server: StackServer, case: Case) -> Record:
        """Measures one case. asv asks for a workload's cases in a row, so they can share its reference training."""
        if self._jobs is None or self._jobs[0] != (case.file, case.workload):
            self._end_workload()
            self._jobs = (case.file, case.workload), WorkloadJobs(server, case)
        return self._jobs[1].measure(case.strategy)

    def _stored(self, stack: str, case: Case) -> Record | None:
        return self._store.record_of(case, stack)

    def _serve(self) -> None:
        while True:
            with self._listener.accept() as client, contextlib.suppress(EOFError, ConnectionError):
                request = json.loads(client.recv_bytes())
                try:
                    answer = self._answer(**request)
                except Exception as error:  # fail only this benchmark; if the thread died, the next would hang
                    log.error(str(error))
                    answer = {"error": str(error) or repr(error)}
                client.send_bytes(json.dumps(answer).encode())

    def _answer(self, file: str, workload: str, strategy: str, **request: str) -> dict[str, object]:
        """Returns the value of one series, after measuring and timing whatever the stored record lacks."""
        assert self._server is not None
        version, code = _versions(Path(file), workload, self._server.installed.backend.method_version)
        case = Case(Path(file), workload, strategy, version, code=code)
        stored = functools.partial(self._stored, self._server.installed.stack.name)
        record = stored(case)
        if not record and (tier := Tier(request["tier"])).rank > _allowed_tier().rank:
            return {"value": math.nan, "cause": f"not run: it needs {TIER_VARIABLE}={tier}"}
        if not record and self._carrier.carry(self._server.installed.stack, [case]):
            self._store.put(self._measure(self._server, case))
        record = stored(case)
        assert record is not None
        if lacks_timing(record) or lacks_reference_timing(record):
            record = self._store.put(with_timings(record, CaseOnStack(self._server, case), stored))
        judgement, name = judge(record), request["series"]
        cause = f"{judgement.verdict}: {judgement.cause}" if name == "severity" and judgement.findings else ""
        return {"value": series(record)[name], "cause": cause}


@functools.cache
def _versions(file: Path, workload: str, method_version: str) -> tuple[str, str]:
    """A workload's version and its file's code version. They are cached, as asv also reads versions once a run."""
    return workload_version(file, workload, method_version), code_version(file)


@functools.cache
def _service(results: Path, benchmarks: Path) -> _Service:
    """Starts the service for a project on the first call, and returns the same one afterwards."""
    arguments, _ = make_argparser()[0].parse_known_args()  # asv does not tell an environment its --machine
    requested_name = getattr(arguments, "machine", None)
    name = machine_facts(requested_name)["machine"]
    if not (owner := claim(results / name, hardware())).fits(hardware()):  # asv would file its results under that name
        raise UserError(f"{name} has results from other hardware ({owner}); give this one another --machine")
    suite = Suite.of([], benchmarks)
    migrate(results, suite, name)
    return _Service(Store(results, name), suite)
