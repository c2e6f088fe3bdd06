"""Writes the assets that every page with a chart needs: the Vega bundle and the charts' specifications.

They take seconds to make and do not depend on the results, so they are cached.
"""

import contextlib
import hashlib
import json
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from msgspec import Raw

from distbench.core.errors import DiskFull
from distbench.site.scripts import write_data
from distbench.system.cache import cache_dir
from distbench.system.files import write_atomically
from distbench.system.paths import PACKAGE

_CREDIT = "/* Vega, Vega-Lite and Vega-Embed: BSD 3-Clause, copyright the UW Interactive Data Lab and others. */"


def write_chart_assets(site: Path) -> None:
    libraries = f"{version('altair')}-{version('vl-convert-python')}"
    code_digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))).hexdigest()[:16]
    (site / "static" / "vega.js").write_text(_cached(f"{libraries}.js", _bundle), encoding="utf-8")
    write_data(site, "data/charts.js", Raw(_cached(f"{libraries}-{code_digest}.json", _specifications)))


def _cached(name: str, make: Callable[[], str]) -> str:
    """Returns the text that is cached under `name`, or makes it and caches it."""
    path = cache_dir() / "vega" / name
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8")
    text = make()
    with contextlib.suppress(OSError, DiskFull):  # a cache that cannot be written only costs time
        write_atomically(path, text)
    return text


def _bundle() -> str:
    """Bundles Vega, Vega-Lite and Vega-Embed into one script. vl-convert ships them, so this needs no network."""
    import altair
    import vl_convert

    vega_lite = altair.SCHEMA_VERSION.rpartition(".")[0]
    module = vl_convert.javascript_bundle("Object.assign(window, {vegaEmbed});", vega_lite)
    # Browsers refuse to load a module from file://. Wrapping the code in a function keeps its names private too.
    return f'{_CREDIT}\n(function () {{"use strict";\n{module}\n}})();\n'


def _specifications() -> str:
    from distbench.site import charts

    return json.dumps(charts.specifications())
