"""Puts users' text into Markdown so that it stays text, and shortens Markdown so that it stays whole."""

import re

_CUT = "\n\n*Cut short here. The whole report is in the job's summary or its files.*"


def printable(text: str) -> str:
    """Without what XML forbids, and the marks that turn text around."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def escape(text: str) -> str:
    """No markup or HTML. GitHub finds mentions, issues, links and emoji later: a zero-width space breaks them."""
    escaped = re.sub(r"[\\`*_\[\]<>|~&#!$]", r"\\\g<0>", printable(" ".join(text.split())))
    escaped = re.sub(r"(?i)@|#(?=\d)|\bgh-(?=\d)|\bwww(?=\.)|:(?=//|[\w\\+-]+:)", "\\g<0>\u200b", escaped)
    return re.sub(r"^(\d*)([-+.)])", r"\1\\\2", escaped)


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def folded(title: str, body: str) -> str:
    """`title` is HTML, so it must be our own text."""
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def shortened(text: str, most: int) -> str:
    """To at most so many bytes, and so no more characters. The start stays, and what is open is closed."""
    if len(text.encode()) <= most:
        return text
    kept: list[str] = []
    fence, folds, size = "", 0, len(_CUT)
    for line in text.split("\n"):
        next_fence, next_folds = fence, folds
        if marks := re.match(r"`{3,}", line):
            next_fence = "" if fence and line == marks[0] and len(line) >= len(fence) else fence or marks[0]
        elif not fence:
            next_folds += line.startswith("<details") - line.startswith("</details>")
        size += len(line.encode()) + 1
        if size + len(_closing(next_fence, next_folds)) > most:
            break
        kept.append(line)
        fence, folds = next_fence, next_folds
    start = "\n".join(kept) or text.encode()[: most - len(_CUT)].decode(errors="ignore")
    return start + _closing(fence, folds) + _CUT


def _closing(fence: str, folds: int) -> str:
    return f"\n{fence}" * bool(fence) + "\n\n</details>" * folds
