"""The module that asv.conf.json names under "plugins". asv finds its classes as subclasses of its own."""

from distbench.measure import asv_compare
from distbench.measure.asv_service import offer
from distbench.stacks.asv_environment import StackEnvironment
from distbench.stacks.asv_repo import StackRepo

__all__ = ["StackEnvironment", "StackRepo", "setup"]


def setup() -> None:
    """asv calls this once it has imported the plugin."""
    StackEnvironment.offer = offer
    asv_compare.default_to_this_machine()
