"""Stock asv runs the project that `distbench init` writes."""

import pytest
from helpers import SOUND, command, distbench, shown

pytestmark = pytest.mark.slow


def test_stock_asv_runs_the_starter(tmp_path):
    project = tmp_path / "my project"
    distbench("init", project, cwd=tmp_path)
    distbench("check", SOUND, SOUND, "--case=none", cwd=project, status=2)  # installs under the real home
    for arguments in (["machine", "--yes"], ["run", f"{SOUND}..{SOUND}", "--bench=track_severity"]):
        command("asv", *arguments, cwd=project, HOME=str(project))
    verdicts = {case: row["verdict"] for (case, _), row in shown(project).items()}
    assert verdicts == {"MyModel/single": "ok", "MyModel/mirrored-2": "ok"}
