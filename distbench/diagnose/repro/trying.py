"""Runs a script in a stack as the reader of a bug report would, without distbench on the import path."""

import contextlib
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from distbench.runtime.process.confining import confine_writes
from distbench.runtime.process.loopback import local_cluster
from distbench.stacks.install import Installed
from distbench.store.scrub import scrub_text
from distbench.system.processes import end_session
from distbench.system.scratch import scratch_folder
from distbench.system.sharing import shared_turn

_TIMEOUT_SECONDS = 3600
_CONFINED_VARIABLE = "DISTBENCH_CONFINED"


@dataclass(frozen=True)
class ScriptRun:
    """The exit status and the output of a script on one stack."""

    stack: str
    status: int
    output: str

    @property
    def shows_fault(self) -> bool:
        return self.status == 1 and self.output.endswith("FAULT")


@shared_turn()
def try_script(script: Path, installed: Installed, log: Path, *, confined: bool = False) -> ScriptRun:
    """Runs the script, and keeps its output from the last "expected: " on. Its stderr is appended to `log`.

    A script that is `confined` can write only temporary files. Where that cannot be enforced, it is not run.
    """
    with scratch_folder() as temporary:
        variables = {"TMPDIR": str(temporary), _CONFINED_VARIABLE: "1", "MPLBACKEND": "Agg"} if confined else {}
        return _run(script, installed, log, variables)


def _run(script: Path, installed: Installed, log: Path, variables: dict[str, str]) -> ScriptRun:
    environment = installed.environment(os.environ) | variables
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
            output = process.communicate(timeout=_TIMEOUT_SECONDS)[0]
    finally:
        end_session(process)
    text = scrub_text(output.decode(errors="replace"), [script.parent.resolve(), installed.folder]).strip()
    return ScriptRun(installed.stack.name, process.returncode, text[max(text.rfind("expected: "), 0) :])


# `try_script` starts the script through this module, which first enters a private network, because TensorFlow's
# workers listen on every interface.
if __name__ == "__main__":
    with local_cluster(1) as cluster:
        cluster.enter_network()
    if os.environ.get(_CONFINED_VARIABLE) and not confine_writes(map(Path, (os.environ["TMPDIR"], "/dev", "/proc"))):
        print("It was not tried, since this system cannot keep it from writing to your files.")
        sys.exit(2)
    os.execv(sys.argv[1], sys.argv[1:])
