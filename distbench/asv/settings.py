"""What an asv.conf.json needs for stock asv to run workloads."""

from typing import Any

from distbench.core.stack_names import RELEASE_TRACKS

SETTINGS: dict[str, Any] = {
    "version": 1,
    "project": "distbench",
    "repo": "distbench",
    "plugins": [".distbench.asv_plugin"],
    "environment_type": "distbench",
    "branches": list(RELEASE_TRACKS),
    "launch_method": "forkserver",
    "benchmark_dir": "benchmarks",
    "results_dir": "results",
    "env_dir": ".asv/env",
    "html_dir": ".asv/html",
}
