"""`distbench init` writes a project that stock asv runs."""

import pytest
from helpers import SOUND, command, distbench, shown


@pytest.mark.real
@pytest.mark.slow
def test_stock_asv_runs_the_starter(tmp_path):
    project = tmp_path / "my project"
    distbench("init", project, cwd=tmp_path)
    distbench("check", SOUND, SOUND, "--case=none", cwd=project, status=2)  # installs under the real home
    for arguments in (["machine", "--yes"], ["run", f"{SOUND}..{SOUND}", "--bench=track_severity"]):
        command("asv", *arguments, cwd=project, HOME=str(project))
    verdicts = {case: row["verdict"] for (case, _), row in shown(project).items()}
    assert verdicts == {"MyModel/single": "ok", "MyModel/mirrored-2": "ok"}


def test_it_overwrites_nothing(tmp_path):
    (tmp_path / "asv.conf.json").write_text("mine")
    assert "nothing was written" in distbench("init", cwd=tmp_path, status=2).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("asv.conf.json", "mine")]
