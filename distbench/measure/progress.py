"""The interface through which measuring reports its progress to the command line."""

from collections.abc import Sequence
from typing import Protocol

from distbench.core.schema import Record


class Progress(Protocol):
    def say(self, text: str) -> None:
        """Shows a message that should stay in the output."""

    def expect(self, count: int) -> None:
        """Announces how many cases there are to measure."""

    def begin(self, text: str) -> None:
        """Announces the activity that is starting."""

    def finish(self, record: Record) -> None:
        """Reports that one case has been measured."""

    def carry(self, records: Sequence[Record]) -> None:
        """Reports that these cases of one stack needed no measuring, since their results were carried to it."""
