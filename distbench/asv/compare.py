"""Makes `asv compare` default to this machine when --machine is not given.

asv demands the option as soon as a results folder holds two machines. A clone with committed results gets there after
its first run.
"""

import argparse
from pathlib import Path
from typing import Any

from asv.commands.compare import Compare

from distbench.asv.files import MACHINE_FILE
from distbench.asv.project import machine_facts

_ORIGINAL_COMPARE = Compare.run_from_conf_args


def default_to_this_machine() -> None:
    """Patches asv's `compare` command to use this machine's results, if there are any and no machine is named."""
    Compare.run_from_conf_args = staticmethod(_compare)


def _compare(conf: Any, args: argparse.Namespace) -> Any:
    name = machine_facts()["machine"]
    if args.machine is None and Path(conf.results_dir, name, MACHINE_FILE).is_file():
        args.machine = name
    return _ORIGINAL_COMPARE(conf, args)
