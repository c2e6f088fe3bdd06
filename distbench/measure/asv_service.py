"""Answers a workload's track methods from inside the asv process, through the same path as `distbench run`."""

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

from distbench.asv_methods import SERVICE_VARIABLE
from distbench.judge.series import series
from distbench.judge.verdict import judge
from distbench.measure.cases import Measurer
from distbench.measure.project import machine_facts
from distbench.measure.suite import Case
from distbench.measure.worker import Worker, new_log
from distbench.records.store import Store
from distbench.sources import record_version
from distbench.stacks.install import Installed, holding_cache
from distbench.tiers import TIER_VARIABLE, Tier


def offer(conf: Any, installed: Installed) -> dict[str, str]:
    _tier()
    service = _service(Path(conf.results_dir).resolve())
    service.switch_to(installed)
    return {SERVICE_VARIABLE: service.address}


def _tier() -> Tier:
    name = os.environ.get(TIER_VARIABLE) or Tier.QUICK
    if name not in list(Tier):
        raise UserError(f"{TIER_VARIABLE} must be one of {', '.join(Tier)}, not {name!r}")
    return Tier(name)


class _Service:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._log = new_log()
        self._measurer: Measurer | None = None
        resources = contextlib.ExitStack()
        atexit.register(resources.close)
        resources.enter_context(holding_cache())
        self.address = f"{resources.enter_context(tempfile.TemporaryDirectory(prefix='distbench-'))}/socket"
        self._listener = resources.enter_context(Listener(self.address))
        threading.Thread(target=self._serve, daemon=True).start()
        log.info(f"TensorFlow's output goes to {self._log}")

    def switch_to(self, installed: Installed) -> None:
        if self._measurer and self._measurer.worker.installed == installed:
            return
        if self._measurer:
            self._measurer.close()
        self._measurer = Measurer(Worker(installed, self._log))

    def _serve(self) -> None:
        while True:
            with self._listener.accept() as client, contextlib.suppress(EOFError, ConnectionError):
                question = json.loads(client.recv_bytes())
                try:
                    answer = self._answer(**question)
                except Exception as error:  # it fails that benchmark; a dead thread would hang the next
                    log.error(str(error))
                    answer = {"error": str(error) or repr(error)}
                client.send_bytes(json.dumps(answer).encode())

    def _answer(self, file: str, workload: str, strategy: str, **question: str) -> dict[str, object]:
        assert self._measurer is not None
        case = Case(Path(file), workload, strategy, _version(Path(file)))
        stack = self._measurer.worker.installed.stack.name
        record = self._store.get(stack, workload, strategy, case.version)
        if not record and (tier := Tier(question["tier"])).rank > _tier().rank:
            return {"value": math.nan, "cause": f"not run: it needs {TIER_VARIABLE}={tier}"}
        record = record or self._store.put(self._measurer.measure(case))
        judgement, name = judge(record), question["series"]
        cause = f"{judgement.verdict}: {judgement.cause}" if name == "severity" and judgement.findings else ""
        return {"value": series(record)[name], "cause": cause}


# asv reads the benchmarks' versions once for a whole run, too.
_version = functools.cache(record_version)


@functools.cache
def _service(results: Path) -> _Service:
    arguments, _ = make_argparser()[0].parse_known_args()  # asv does not tell an environment its --machine
    return _Service(Store(results, machine_facts(getattr(arguments, "machine", None))["machine"]))
