"""Two workers. At its fourth step the second says who it is, and waits for the test to do something to it."""

import json
import os
import time
from pathlib import Path

import failing


class Waiting(failing.Failing):
    strategies = ["multiworker-2+loop"]
    stall_timeout = 8

    def fail(self):
        if json.loads(os.environ["TF_CONFIG"])["task"]["index"] == 1:
            failing.start_daemon()
            Path("worker.tmp").write_text(str(os.getpid()))
            Path("worker.tmp").rename("worker.pid")
            time.sleep(600)
