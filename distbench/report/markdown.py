"""Puts users' text into Markdown so that it stays text."""

import re


def escape(text: str) -> str:
    """No markup, HTML or links, and a zero-width space against @mentions."""
    escaped = re.sub(r"[\\`*_\[\]<>|~&#!$]", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("@", "@\u200b").replace("://", ":\u200b//")


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
