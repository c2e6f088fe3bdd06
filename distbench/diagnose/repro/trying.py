"""Runs a script in a stack, as its reader would: without distbench on the path."""

import contextlib
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from distbench.runtime.process.loopback import local_cluster
from distbench.stacks.install import Installed
from distbench.store.scrub import scrub_text
from distbench.system.processes import end_session
from distbench.system.sharing import busy

_MOST_SECONDS = 3600


@dataclass(frozen=True)
class Tried:
    stack: str
    status: int
    output: str

    @property
    def shows_fault(self) -> bool:
        return self.status == 1 and self.output.endswith("FAULT")


@busy()
def try_script(script: Path, installed: Installed, log: Path) -> Tried:
    environment = installed.environment(os.environ)
    del environment["PYTHONPATH"]
    command = [sys.executable, "-P", "-m", __name__, str(installed.python), "-I", "-B", script.name]
    with log.open("a") as errors:
        process = subprocess.Popen(
            command,
            cwd=script.parent,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )
    output = b""
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            output = process.communicate(timeout=_MOST_SECONDS)[0]
    finally:
        end_session(process)
    text = scrub_text(output.decode(errors="replace"), [script.parent.resolve(), installed.folder]).strip()
    return Tried(installed.stack.name, process.returncode, text[max(text.rfind("expected: "), 0) :])


if __name__ == "__main__":  # TensorFlow's workers listen on every interface, so they get a network of their own
    with local_cluster(1) as cluster:
        cluster.enter_network()
    os.execv(sys.argv[1], sys.argv[1:])
