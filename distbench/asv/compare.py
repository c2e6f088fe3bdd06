"""Keeps `asv compare` working without --machine beside committed results.

asv asks for the option as soon as a results folder holds two machines, which a clone does after its first run.
"""

import argparse
from pathlib import Path
from typing import Any

from asv.commands.compare import Compare

from distbench.asv.files import MACHINE
from distbench.asv.project import machine_facts

_STOCK = Compare.run_from_conf_args


def default_to_this_machine() -> None:
    Compare.run_from_conf_args = staticmethod(_compare)


def _compare(conf: Any, args: argparse.Namespace) -> Any:
    name = machine_facts()["machine"]
    if args.machine is None and Path(conf.results_dir, name, MACHINE).is_file():
        args.machine = name
    return _STOCK(conf, args)
