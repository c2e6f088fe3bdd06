"""Runs distbench and asv as a user does: as commands, in a folder."""

import contextlib
import functools
import http.server
import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import psutil

from distbench.judge.verdict import judge
from distbench.measure.discovery import find_cases
from distbench.measure.fidelity import measure_fidelity
from distbench.measure.server import StackServer, new_log
from distbench.project.cases import Selection
from distbench.project.suite import Suite
from distbench.stacks.catalogue import Catalogue
from distbench.stacks.install import install
from distbench.system.cache import cache_dir

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT / "tests" / "data"
WORKLOADS = ROOT / "tests" / "workloads"
COMMITTED = ROOT / "results" / "reference-2cpu"

SOUND = "keras-3.10.0"
SOUND_JAX = "keras-3.10.0,jax"


def command(program, *arguments, cwd, status=0, **variables):
    done = subprocess.run(
        [Path(sys.executable).with_name(program) if isinstance(program, str) else program, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "DISTBENCH_CACHE": str(cache_dir()), **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def distbench(*arguments, cwd, status=0, **variables):
    done = command("distbench", *arguments, cwd=cwd, status=status, **variables)
    assert "Traceback" not in done.stderr
    return done


def shown(cwd, *arguments):
    """The verdicts in a folder's results, by case and stack."""
    rows = json.loads(distbench("show", "--format", "json", *arguments, cwd=cwd).stdout)["results"]
    return {(row["case"], row["stack"]): row for row in rows}


def _built_in_files_of(cases):
    """The files that define these cases' workloads, since loading all takes seconds. There are none for a glob."""
    homes = {
        name: file for file in Suite.of([]).files for name in re.findall(r"(?m)^class (\w+)\(.+\)", file.read_text())
    }
    found = [homes.get(case.partition("/")[0]) for case in cases]
    return found if all(found) else []


def measured(stack_name, *cases, files=()):
    """Records by case, of built-in workloads unless there are `files`. They have no timing."""
    catalogue, suite, selection = Catalogue(), Suite.of(files or _built_in_files_of(cases)), Selection(cases)
    stack = catalogue.find(stack_name)
    with StackServer(install(stack, catalogue.lock(stack)), new_log()) as server:
        declared = find_cases(suite, server)
        assert selection.unmatched(declared) == []
        return {
            case.name: record
            for _, case, record in measure_fidelity([(server, each) for each in selection.of(declared)])
        }


def found_in(record):
    """The verdict, the kinds of finding, and the cause."""
    judgement = judge(record)
    return judgement.verdict, {finding.kind for finding in judgement.findings}, judgement.cause


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kinds(judgement):
    return {finding["kind"] for finding in judgement["findings"]}


def checked(*arguments, cwd, status):
    report = json.loads(
        distbench("check", *arguments, "--format=json", "--timing-seconds=0", cwd=cwd, status=status).stdout
    )
    return report, {case["case"]: case for case in report["cases"]}


class _QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serving(folder):
    """Serves a folder on loopback, and gives its address."""
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(_QuietHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def examined(*arguments, cwd, status):
    done = distbench("doctor", *arguments, "--format=json", cwd=cwd, status=status, CUDA_VISIBLE_DEVICES="")
    report = json.loads(done.stdout)
    return report, {test["name"].removeprefix("all-reduce with "): test["result"] for test in report["tests"]}
