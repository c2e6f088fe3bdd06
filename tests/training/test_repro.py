"""Scripts that show a fault without distbench."""

import subprocess
import textwrap

import pytest
from helpers import SOUND, WORKLOADS, distbench

from distbench.stacks.finder import Finder
from distbench.stacks.install import install

pytestmark = pytest.mark.slow


def status_on(name, folder):
    finder = Finder()
    python = install(finder.find(name), finder.lock(finder.find(name))).python
    assert subprocess.run([python, "-I", "-c", "import distbench"], capture_output=True).returncode
    return subprocess.run([python, "-I", "repro.py"], cwd=folder, capture_output=True).returncode


def test_the_script_for_the_nan_fails_on_its_release_and_passes_on_a_sound_one(tmp_path):
    done = distbench("repro", "keras==3.9.2", "DenseAdam/mirrored-2", "--output=out", "--no-workarounds", cwd=tmp_path)
    assert "observed: accuracy nan, loss nan" in done.stdout
    assert "Warning" not in done.stderr
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"repro.py", "requirements.txt", "report.md"}
    assert "keras==3.9.2" in (tmp_path / "out" / "requirements.txt").read_text().splitlines()
    assert status_on(SOUND, tmp_path / "out") == 0
    assert "is there already" in distbench("repro", SOUND, "DenseAdam", "--output=out", cwd=tmp_path, status=2).stderr


def test_a_users_workload_gets_a_warning_and_the_settings_that_work(tmp_path, monkeypatch):
    (tmp_path / "small.py").write_text((WORKLOADS / "small.py").read_text())
    (tmp_path / "count.txt").write_text("65")
    (tmp_path / "mine.py").write_text(
        textwrap.dedent("""
            import small
            UNUSED_SECRET = "hunter2"

            class Mine(small.Small):
                epochs = 1

                def data(self):
                    return small.blobs(int(open("count.txt").read()))
        """)
    )
    monkeypatch.setattr("distbench.diagnose.repro.workarounds._MOST_RELEASES", 0)  # every release has this fault
    monkeypatch.chdir(tmp_path)
    from typer.testing import CliRunner

    from distbench.cli.main import app

    done = CliRunner().invoke(app, ["repro", SOUND, "Mine", "--workload=mine.py", "--output=out"])
    assert done.exit_code == 0, done.output
    assert all(name in done.stderr.partition("Warning")[2] for name in ("mine.py", "small.py", "count.txt"))
    report = (tmp_path / "out" / "report.md").read_text()
    works, _, fails = report.partition("## Measured to work")[2].partition("## Tried")
    assert "dropping the last partial batch" in works
    assert "ReductionToOneDevice() (drifted)" in fails
    assert "hunter2" not in report
