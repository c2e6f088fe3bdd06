"""The module that asv.conf.json names under "plugins". asv finds its classes as subclasses of its own."""

from distbench.asv import compare as asv_compare
from distbench.asv.environment import StackEnvironment
from distbench.asv.repo import StackRepo
from distbench.asv.service import offer

__all__ = ["StackEnvironment", "StackRepo", "setup"]


def setup() -> None:
    """asv calls this once it has imported the plugin."""
    StackEnvironment.offer = offer
    asv_compare.default_to_this_machine()
