"""What the commands let users choose about a report. It imports nothing, so that `--help` is quick."""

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
    VERDICT = "verdict"
    THROUGHPUT = "throughput"
    SCALING = "scaling"
    FIRST_STEP = "first-step"
    MEMORY = "memory"
    ACCURACY = "accuracy"
    LOSS = "loss"
