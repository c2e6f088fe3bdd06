"""Text from files that any editor or shell may have saved."""

import codecs
from pathlib import Path

from distbench.core.errors import StackError

# The largest lock files have a few megabytes.
_MOST_BYTES = 50 * 10**6

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def decode(data: bytes) -> str:
    """With Unix line ends. What is no UTF is taken for Windows' old code page."""
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    if encoding is None and data[:2].count(0) == 1:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        text = data.decode(encoding or "cp1252", errors="replace")
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def checked_text(data: bytes, name: str) -> str:
    """Decodes a file's content, and refuses one that is too large or is not text."""
    if len(data) > _MOST_BYTES:
        raise StackError(f"{name} is larger than the limit of {_MOST_BYTES // 10**6} MB")
    if "\0" in (text := decode(data)):
        raise StackError(f"{name} is not a text file")
    return text


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return checked_text(stream.read(_MOST_BYTES + 1), str(path))
    except OSError as error:
        raise StackError(f"cannot read {path}: {error.strerror}") from None
