"""Data as scripts, since a page that is opened from file:// may load those but not fetch JSON."""

from pathlib import Path

from msgspec.json import encode


def write_data(site: Path, address: str, value: object) -> None:
    """For `distbench.load(address)` in site/static/page.js. A number that is not finite becomes null.

    Users' text goes in values, never in keys, where `__proto__` would mean something.
    """
    path = site / address
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"distbench.receive(%b,%b);\n" % (encode(address), encode(value)))
