import contextlib
import functools
import http.server
import threading

import pytest
from helpers import DATA
from hypothesis import settings

from distbench.records.store import loads

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def record():
    """A real record: Keras 3.10.0 with gradients 1% too large on two replicas, behind Dropout."""
    return loads((DATA / "format-1.jsonl").read_bytes())


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DISTBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


class _QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture
def local_index(tmp_path, monkeypatch):
    """A package index on loopback, set as the user's. Call it with a project's name and its file names."""
    root = tmp_path / "index"
    root.mkdir()

    def publish(project, *files, yanked=()):
        links = [f'<a href="{name}"{" data-yanked" if name in yanked else ""}>{name}</a>' for name in files]
        (root / project).mkdir()
        (root / project / "index.html").write_text("\n".join(links))

    handler = functools.partial(_QuietHandler, directory=root)
    with contextlib.ExitStack() as cleanup:
        server = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cleanup.callback(server.shutdown)
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.server_port}/")
        yield publish
