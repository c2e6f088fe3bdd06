"""The one script with Vega, Vega-Lite and Vega-Embed that every page shares."""

import contextlib
import importlib.metadata

import altair

from distbench.files import cache_dir, write_atomically

_CREDIT = "/* Vega, Vega-Lite and Vega-Embed: BSD 3-Clause, copyright the UW Interactive Data Lab and others. */"


def bundle() -> str:
    """vl-convert carries the sources, so this needs no network. It takes seconds, so the result is cached."""
    version = altair.SCHEMA_VERSION.rpartition(".")[0]
    cached = cache_dir() / "vega" / f"{version}-{importlib.metadata.version('vl-convert-python')}.js"
    with contextlib.suppress(OSError):
        return cached.read_text(encoding="utf-8")

    import vl_convert

    module = vl_convert.javascript_bundle("Object.assign(window, {vegaEmbed});", version)
    # file:// refuses to load a module. A function keeps its names to itself as well.
    text = f'{_CREDIT}\n(function () {{"use strict";\n{module}\n}})();\n'
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        write_atomically(cached, text)
    return text
