"""The module that asv.conf.json names under "plugins". asv finds its classes as subclasses of its own."""

from distbench.asv import compare as asv_compare
from distbench.asv.environment import StackEnvironment
from distbench.asv.repo import StackRepo
from distbench.asv.service import serve_stack

__all__ = ["StackEnvironment", "StackRepo", "setup"]


def setup() -> None:
    """asv calls this once it has imported the plugin."""
    StackEnvironment.serve_stack = serve_stack
    asv_compare.default_to_this_machine()
