"""Writes data files as scripts, because a page that is opened from file:// may load scripts but not fetch JSON."""

from pathlib import Path

from msgspec.json import encode


def write_data(site: Path, address: str, value: object) -> None:
    """Writes `value` as a script for `distbench.load(address)` in static/page.js. Non-finite numbers become null.

    Put a user's text in values and never in keys, because the key `__proto__` has a special meaning in JavaScript.
    """
    path = site / address
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"distbench.receive(%b,%b);\n" % (encode(address), encode(value)))
