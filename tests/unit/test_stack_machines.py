"""Stacks on other Pythons and other hardware, as far as that can be tried without installing TensorFlow."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, SOUND, command

from distbench.core.errors import StackError
from distbench.core.stack_names import Stack
from distbench.stacks import install, locks, pythons
from distbench.stacks.finder import Finder
from distbench.stacks.left_out import not_tested
from distbench.stacks.pair import side_of

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def machine(monkeypatch):
    """Pretends that distbench runs on the first of these Pythons, and that only they are installed."""

    def pretend(host, *others):
        monkeypatch.setattr(pythons, "HOST", host)
        monkeypatch.setattr(pythons, "RUNNABLE", tuple(dict.fromkeys([host, "3.12", "3.11", "3.13", "3.14"])))
        monkeypatch.setattr(pythons, "installed", lambda python: sys.executable if python in (host, *others) else None)

    return pretend


@pytest.mark.parametrize(
    ("installed", "tensorflows", "python"),
    [
        (["3.11", "3.12"], ["2.18.0"], "3.11"),
        (["3.13", "3.11"], ["2.18.0"], "3.11"),
        (["3.13"], ["2.19.1"], "3.12"),
        (["3.13", "3.12"], ["2.20.0"], "3.13"),
        (["3.13", "3.12"], ["2.20.0", "2.19.1"], "3.12"),
        (["3.14", "3.13"], ["2.21.0"], "3.13"),
        (["3.13", "3.12"], [""], "3.13"),
    ],
)
def test_a_stack_gets_a_python_for_which_its_tensorflow_has_a_wheel(machine, installed, tensorflows, python):
    machine(*installed)
    assert pythons.python_for(*(Stack("keras-3.10.0", "", each, "", None) for each in tensorflows)) == python


def test_a_projects_python_is_used_if_it_is_there_and_named_if_not(machine, tmp_path, local_index):
    (file := tmp_path / "e.yml").write_text("dependencies: [python=3.12.4, tensorflow=2.18.0, keras=3.10.0]")
    machine("3.11", "3.12")
    side = side_of(Finder(), str(file))
    assert (side.python, not_tested(side, side)) == ("3.12", [])
    assert side.pinned.stack.name.startswith(f"{SOUND}+pins.")
    machine("3.11")
    side = side_of(Finder(), str(file))
    assert side.pinned.stack.name == SOUND
    assert not_tested(side, side) == [
        f"The stack runs on Python 3.11, but {file} is for Python 3.12. `uv python install 3.12` would add that."
    ]


def test_a_python_that_cannot_be_had_is_an_error_with_the_remedy(machine, monkeypatch):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    machine("3.13")
    with pytest.raises(StackError, match=r"keras-3\.10\.0 needs Python 3\.12, .* put python3\.12 on PATH"):
        install.install(Finder().find(SOUND), ())


def test_the_installed_python_of_another_version_is_found_behind_a_broken_shim(tmp_path, monkeypatch):
    version = pythons.HOST
    (shim := tmp_path / f"python{version}").write_text("#!/bin/sh\nexit 127")
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), str(Path(sys.executable).resolve().parent)]))
    monkeypatch.setattr(pythons, "HOST", "3.99")
    found = pythons.installed.__wrapped__(version)
    assert subprocess.check_output([found, "-V"], text=True).startswith(f"Python {version}.")


def test_the_setup_refuses_a_python_that_does_not_run(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    done = command(tmp_path / "scripts/setup", cwd=tmp_path, status=2, PYTHON="/bin/false")
    assert "needs Python 3.11 or later (tried: /bin/false)" in done.stderr
    assert not (tmp_path / ".venv").exists()


HOST = """
import multiprocessing, pathlib, platform, subprocess, sys
from distbench.runtime.process.across_pythons import send_connection
from distbench.runtime.protocol import Job
from distbench.runtime.tasks import Describe

server, theirs = multiprocessing.Pipe()
subprocess.Popen([sys.argv[1], "-c", sys.argv[2], str(theirs.fileno())], pass_fds=[theirs.fileno()])
theirs.close()
python = server.recv()
session, theirs = multiprocessing.Pipe()
send_connection(server, theirs, python)
theirs.close()
session.send(Job(Describe(), pathlib.Path("/a/model.py")))
print(session.recv(), server.recv())
"""
STACK = """
import platform, sys
from multiprocessing import reduction
from multiprocessing.connection import Connection

host = Connection(int(sys.argv[1]))
host.send(platform.python_version())
session = Connection(reduction.recv_handle(host))
session.send(session.recv().file.name)
host.send("done")
"""


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14"])
def test_a_job_reaches_a_stack_on_another_python(version):
    other = shutil.which(f"python{version}")
    if not other or subprocess.run([other, "-c", ""], capture_output=True).returncode:
        pytest.skip(f"Python {version} is not on PATH")
    for host, stack in ((other, sys.executable), (sys.executable, other)):
        output = subprocess.check_output([host, "-c", HOST, stack, STACK], cwd=ROOT, text=True, timeout=60)
        assert output == "model.py done\n"


def test_the_cuda_wheels_come_first_in_the_search_paths(tmp_path):
    installed = install.Installed(Finder().find(SOUND), tmp_path)
    assert "LD_LIBRARY_PATH" not in installed.environment({})
    nvidia = tmp_path / "lib/python3.11/site-packages/nvidia"
    for name in ("cudnn/lib/libcudnn.so.9", "cublas/lib/libcublas.so.12", "cuda_nvcc/bin/ptxas"):
        (nvidia / name).parent.mkdir(parents=True)
        (nvidia / name).touch()
    assert installed.environment({})["LD_LIBRARY_PATH"] == f"{nvidia}/cublas/lib:{nvidia}/cudnn/lib"
    variables = installed.environment({"LD_LIBRARY_PATH": "/driver", "PATH": "/bin"})
    assert variables["LD_LIBRARY_PATH"] == f"{nvidia}/cublas/lib:{nvidia}/cudnn/lib:/driver"
    assert variables["PATH"] == f"{tmp_path}/bin:{nvidia}/cuda_nvcc/bin:/bin"


@pytest.mark.parametrize(("build", "expected"), [("tensorflow-tpu", 1), ("tensorflow[and-cuda]", 0)])
def test_only_the_tpu_build_is_locked_and_installed_with_the_page_of_libtpu(monkeypatch, build, expected):
    pages = {}

    def run_uv(arguments, folder, **_):
        if arguments[0] == "venv":
            (arguments[-1] / "lib/python3.11/site-packages").mkdir(parents=True)
        else:
            pages[arguments[1]] = sum(str(each).startswith("--find-links=") and "libtpu" in each for each in arguments)
            (folder / "lock.txt").write_text(f"{build}==2.18.0")

    monkeypatch.setattr(locks, "this_machine", lambda _: locks.Target(pythons.HOST, "linux-x86_64", build))
    monkeypatch.setattr(locks, "run_uv", run_uv)
    monkeypatch.setattr(install, "run_uv", run_uv)
    monkeypatch.setattr(install, "compile_bytecode", lambda *_: None)
    finder = Finder()
    install.install(finder.find(SOUND), finder.lock(finder.find(SOUND)))
    assert pages == {"compile": expected, "install": expected}
