"""Serves a published site on localhost only."""

import contextlib
import functools
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from distbench.core.errors import DistbenchError

_USUAL_PORT = 8080


class _Handler(SimpleHTTPRequestHandler):
    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # the browser closed the connection
            super().handle()

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-cache")  # so that a reload shows the latest publish
        super().end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def open_server(site: Path, port: int | None) -> ThreadingHTTPServer:
    """Opens an HTTP server for the site. Without a `port` it tries 8080, and then any port that is free."""
    if not (site / "index.html").is_file():
        raise DistbenchError(f"there is no site in {site}; build one with `distbench publish`")
    handler = functools.partial(_Handler, directory=str(site.resolve()))
    try:
        return ThreadingHTTPServer(("127.0.0.1", _USUAL_PORT if port is None else port), handler)
    except OSError as error:
        if port is None:
            return open_server(site, 0)
        raise DistbenchError(f"cannot listen on port {port}: {error.strerror}; give another --port") from None
