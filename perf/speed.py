"""Checks how reliable the speed verdicts are, and how long distbench itself takes. Run nothing else meanwhile.

It prints a line for each target, and exits 1 if any is missed.
"""

import argparse
import sys
from collections.abc import Callable

from timing import backends, cost, harness, power, releases

from distbench.stacks.install import cache_in_use


def main() -> None:
    parts: dict[str, Callable[[], list[bool]]] = {
        "cost": cost.run,
        "backends": backends.run,
        "harness": harness.run,
        "releases": releases.run,
        "power": lambda: power.run(arguments.trials, arguments.strategy),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts, help="run this part alone. May be repeated")
    parser.add_argument("--trials", type=int, default=20, help="how many times each planted slowdown is timed")
    parser.add_argument("--strategy", default="single", help="the strategy under which the slowdowns are planted")
    arguments = parser.parse_args()
    met = []
    with cache_in_use():
        for name in arguments.only or parts:
            print(f"== {name}", flush=True)
            met += parts[name]()
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
