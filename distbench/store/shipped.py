"""The summary of the committed results, which ships with distbench so that `advise` needs no results of its own."""

from pathlib import Path

import msgspec

from distbench.judge.summary import Summary

SHIPPED_SUMMARY = Path(__file__).with_name("shipped_summary.json")


def shipped_summary() -> Summary:
    return msgspec.json.decode(SHIPPED_SUMMARY.read_bytes(), type=Summary)


def summary_text(summary: Summary) -> str:
    """The summary as JSON, with a line for each case and each fault so that a new measurement makes a small diff."""
    text = msgspec.json.encode(summary, order="deterministic").decode()
    return text.replace('{"case":"', '\n{"case":"').replace('{"id":"', '\n{"id":"') + "\n"
