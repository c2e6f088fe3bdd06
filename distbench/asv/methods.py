"""The `track_*` methods that turn a workload into asv benchmarks.

A series is one figure that asv tracks over time, such as the step time. asv calls the methods inside the stack, once
for each series and strategy. They train nothing themselves. They send a request to the asv process, where
`distbench.asv.service` measures the case once and answers for all its series.
"""

import functools
import json
import os
import sys
from collections.abc import Callable
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

from distbench.backends import DEFAULT_BACKEND
from distbench.core.errors import DistbenchError
from distbench.project.versions import workload_version
from distbench.system.digests import text_digest

SERVICE_VARIABLE = "DISTBENCH_ASV_SERVICE"

# The version of the values that `distbench.asv.series` gives for a record. Give it any new value when a change to that
# module or to the judge alters them, so that asv does not compare them with those it has stored. No record is measured
# again for that. tests/unit/test_released_results.py checks it against the committed results. Withdrawing a false
# finding from a few records needs no new value, which would cost every user their history in asv. A new method
# version of any backend but TensorFlow needs a new value too, since `series_version` does not cover it.
SERIES_VERSION = "f01aaa66dda47079"

# Each series and its unit. `distbench.asv.series` works out the values.
UNITS = {
    "step_time": "seconds",
    "compile_time": "seconds",
    "peak_memory": "bytes",
    "final_loss": "loss",
    "loss_gap": "fraction",
    "accuracy_drop": "fraction",
    "weight_gap": "fraction",
    "severity": "rank",
}

# Long enough never to expire. distbench's watchdog ends a hung case and records why, whereas asv's own timeout would
# store only a null.
TIMEOUT = 7 * 24 * 3600


def series_version(record_version: str, values_version: str = SERIES_VERSION) -> str:
    """The version that asv stores with a workload's results.

    It combines the record's version with that of the judging code, because asv stores judged values, not measurements.
    asv shows only the results that have a benchmark's one current version, so `record_version` is the workload's on
    TensorFlow, whichever backend has measured it.
    """
    return text_digest([record_version, values_version])


class _LazyVersion:
    """A benchmark version that is computed only when asv calls str() on it, so importing a workload reads no files."""

    def __init__(self, file: Path, workload: str) -> None:
        self._file, self._workload = file, workload

    @functools.cached_property
    def _text(self) -> str:
        return series_version(workload_version(self._file, self._workload, DEFAULT_BACKEND.method_version))

    def __str__(self) -> str:
        return self._text


def attributes(series: str, version: object) -> dict[str, Any]:
    """The benchmark attributes that asv reads from a series' method, apart from its parameter values."""
    return {"param_names": ["strategy"], "unit": UNITS[series], "timeout": TIMEOUT, "version": version}


def add_track_methods(workload: type, strategies: tuple[str, ...], tier: str) -> None:
    """Adds a `track_<series>` method to a workload class for each series.

    asv's attributes, such as `timeout`, go on the methods, where asv looks first. That leaves the workload free to use
    those names for itself.
    """
    source = getattr(sys.modules.get(workload.__module__), "__file__", None)
    if source is None:
        return
    file = Path(source).resolve()
    version = _LazyVersion(file, workload.__name__)
    for series in UNITS:
        method = _track_method(file, workload.__name__, tier, series)
        vars(method).update(attributes(series, version), params=[list(strategies)])
        setattr(workload, f"track_{series}", method)


def _track_method(file: Path, workload: str, tier: str, series: str) -> Callable[[object, str], float]:
    def track(self: object, strategy: str) -> float:
        return _request_value(
            {"file": str(file), "workload": workload, "tier": tier, "strategy": strategy, "series": series}
        )

    vars(track)["pretty_source"] = f"# {series} of {workload}, as measured by distbench"
    return track


def _request_value(request: dict[str, str]) -> float:
    """Asks the service in the asv process for one series of one case, and returns the value."""
    if SERVICE_VARIABLE not in os.environ:
        raise DistbenchError('a Workload needs "environment_type": "distbench" in asv.conf.json')
    with Client(os.environ[SERVICE_VARIABLE]) as service:
        service.send_bytes(json.dumps(request).encode())
        answer = json.loads(service.recv_bytes())
    if "error" in answer:
        raise DistbenchError(answer["error"])
    print(answer["cause"], file=sys.stderr, end="")  # shown by `asv run --show-stderr`
    return float(answer["value"])
