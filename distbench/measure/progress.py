"""How measuring tells the command line what it is doing."""

from typing import Protocol

from distbench.core.schema import Record


class Progress(Protocol):
    def say(self, text: str) -> None:
        """A line worth keeping."""

    def expect(self, count: int) -> None:
        """How many cases there are to measure."""

    def begin(self, text: str) -> None:
        """What is running now."""

    def finish(self, record: Record) -> None: ...
