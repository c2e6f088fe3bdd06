"""Where the host keeps installed stacks, logs and locks."""

import os
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    return Path(os.environ.get("DISTBENCH_CACHE") or platformdirs.user_cache_dir("distbench")).resolve()
