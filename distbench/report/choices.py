"""The report options of the command line. This module imports nothing heavy, so that `--help` is quick."""

from enum import StrEnum


class CheckFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    JUNIT = "junit"
    HTML = "html"


SUFFIXES = dict(zip((".txt", ".json", ".md", ".xml", ".html"), CheckFormat, strict=True))


class ShowFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class Value(StrEnum):
    """What the cells of the `distbench show` table hold."""

    VERDICT = "verdict"
    THROUGHPUT = "throughput"
    SCALING = "scaling"
    FIRST_STEP = "first-step"
    MEMORY = "memory"
    ACCURACY = "accuracy"
    LOSS = "loss"
